#include "tests/gc/weak/model.h"

#include <string.h>

#define FOR_EACH_NODE(node, model)                        \
    for (struct model_node * (node) = (model)->nodes + 1; \
         (node) <= (model)->nodes + (model)->count; (node)++)

static bool is_marked(const struct model *model, const struct model_node *node) {
    return model->is_marked[node - model->nodes];
}

static void mark(struct model *model, int number) {
    if (model->is_marked[number])
        return;
    model->is_marked[number] = true;
    for (int field = 0; field < FIELDS; field++)
        mark(model, model->nodes[number].fields[field]);
    mark(model, model->nodes[number].on_stack);
}

static void mark_values(struct model *model) {
    for (bool has_marked = true; has_marked;) {
        has_marked = false;
        FOR_EACH_NODE (node, model) {
            if (is_marked(model, node) && model->is_marked[node->key] &&
                !model->is_marked[node->value]) {
                mark(model, node->value);
                has_marked = true;
            }
        }
    }
}

void model_mark(struct model *model) {
    memset(model->is_marked, 0, sizeof model->is_marked);
    model->is_marked[0] = true;
    for (int root = 0; root < ROOTS; root++)
        mark(model, model->roots[root]);
    FOR_EACH_NODE (node, model)
        if (node->has_finalizer)
            mark(model, node->data);
    mark_values(model);
}

static void clear_links(struct model *model, phalloc_link_life life) {
    FOR_EACH_NODE (node, model)
        if (!model->is_marked[node->links[life]])
            node->links[life] = 0;
}

/* A stack is searched only once its owner is marked, so it has no part in the order. */
static void mark_successors(struct model *model, const struct model_node *node) {
    for (int field = 0; field < FIELDS; field++)
        if (node->order != PHALLOC_FINALIZE_IN_ORDER_IGNORING_SELF ||
            model->nodes + node->fields[field] != node)
            mark(model, node->fields[field]);
    mark(model, node->value);
}

static void make_due(struct model *model, bool last) {
    FOR_EACH_NODE (node, model)
        node->is_due |= node->has_finalizer && !is_marked(model, node) &&
                        (node->order == PHALLOC_FINALIZE_LAST) == last;
    FOR_EACH_NODE (node, model)
        if (node->is_due)
            mark(model, (int)(node - model->nodes));
    mark_values(model);
}

void model_collect(struct model *model) {
    model_mark(model);
    clear_links(model, PHALLOC_LINK_SHORT);
    FOR_EACH_NODE (node, model)
        if (!model->is_marked[node->key])
            node->key = node->value = 0;
    FOR_EACH_NODE (node, model)
        if (node->has_finalizer && node->order != PHALLOC_FINALIZE_ANY_ORDER &&
            !is_marked(model, node))
            mark_successors(model, node);
    mark_values(model);
    make_due(model, false);
    make_due(model, true);
    clear_links(model, PHALLOC_LINK_LONG);
}
