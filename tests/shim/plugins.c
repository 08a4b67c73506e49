/* Lookups that go round the global scope, and what dlopen must still do when it is wrapped. */
#include "tests/shim/modules/modules.h"
#include "tests/shim/support.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <stdio.h>

/* The plug-in has a function of this name too. */
const char *whose_symbol(void) {
    return "host";
}

static void check_blocks_pass_both_ways(void *handle) {
    const struct plugin *plugin = find_symbol(handle, "plugin");
    CHECK(strcmp(plugin->ask_whose_symbol(), "plug-in") == 0);
    CHECK(is_served(plugin->made_by_constructor));
    free(plugin->made_by_constructor);
    FOR_EACH_SIZE(size) {
        for (int way = 0; way < PLUGIN_WAYS_TO_ALLOCATE; way++) {
            void *block = plugin->allocate(size, way);
            CHECK(is_served(block));
            free(block);
        }
        CHECK(plugin->resize_and_free(malloc(size), size + 100) >= size + 100);
    }
}

SCENARIO(a_deep_bound_plugin_shares_the_heap, BOTH) {
    check_blocks_pass_both_ways(open_module("plugin", RTLD_NOW | RTLD_DEEPBIND));
}

SCENARIO(a_lazy_deep_bound_plugin_shares_the_heap, BOTH) {
    start_churning_threads(1);
    check_blocks_pass_both_ways(open_module("plugin", RTLD_LAZY | RTLD_DEEPBIND));
}

SCENARIO(a_deep_bound_plugin_from_dlmopen_shares_the_heap, BOTH) {
    char path[128];
    (void)snprintf(path, sizeof path, MODULE_PATH, "plugin");
    check_blocks_pass_both_ways(dlmopen(LM_ID_BASE, path, RTLD_NOW | RTLD_DEEPBIND));
}

SCENARIO(an_ordinary_plugin_still_binds_to_its_host, BOTH) {
    const struct plugin *plugin = find_symbol(open_module("plugin", RTLD_NOW), "plugin");
    CHECK(strcmp(plugin->ask_whose_symbol(), "host") == 0);
}

/* As Python's ctypes and other foreign function interfaces do. */
SCENARIO(malloc_and_free_found_by_a_handle_share_the_heap, BOTH) {
    void *handles[] = {dlopen(LIBC_SO, RTLD_NOW), open_module("plugin", RTLD_NOW)};
    for (size_t i = 0; i < LENGTH(handles); i++) {
        void *(*found_malloc)(size_t) = find_symbol(handles[i], "malloc");
        void (*found_free)(void *) = find_symbol(handles[i], "free");
        CHECK(is_served(found_malloc(10)));
        found_free(strdup("made by libc"));
    }
}

SCENARIO(dlopen_searches_from_its_caller, BOTH) {
    const struct plugin *plugin = find_symbol(open_module("plugin", RTLD_NOW), "plugin");
    CHECK(!dlopen("other_allocator.so", RTLD_NOW) && strstr(dlerror(), "other_allocator.so"));
    CHECK(plugin->can_open("other_allocator.so", RTLD_NOW | RTLD_DEEPBIND));
    CHECK(plugin->can_open("$ORIGIN/other_allocator.so", RTLD_NOW));
}

SCENARIO(libc_is_left_read_only, BOTH) {
    open_module("plugin", RTLD_NOW | RTLD_DEEPBIND);
    Dl_info libc;
    int ends[2];
    CHECK(dladdr(find_symbol(RTLD_NEXT, "gnu_get_libc_version"), &libc) && pipe(ends) == 0);
    /* The name is in the same segment as the symbols. The kernel writes a byte there if it may. */
    CHECK(write(ends[1], libc.dli_sname, 1) == 1);
    CHECK(read(ends[0], (char *)libc.dli_sname, 1) == -1 && errno == EFAULT);
}
