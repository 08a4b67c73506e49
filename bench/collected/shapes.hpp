// The data that collected workloads keep. Each shape is built from a key, takes about `bytes`, and
// can check that it still holds what that key put there.

#pragma once

#include "collector.hpp"

#include <numeric>

// A balanced binary search tree.
struct Tree {
    static constexpr size_t nodes = 4095;
    static constexpr size_t bytes = nodes * footprint(3 * sizeof(size_t));

    Tree *left, *right;
    size_t key;

    static Tree *build(size_t first, size_t count = nodes) {
        Tree *tree = make<Tree>();
        tree->key = first + count / 2;
        if (count > 1) {
            tree->left = build(first, count / 2);
            tree->right = build(tree->key + 1, count / 2);
        }
        return tree;
    }

    bool holds(size_t first, size_t count = nodes) const {
        return key == first + count / 2 &&
               (count == 1 || (left->holds(first, count / 2) && right->holds(key + 1, count / 2)));
    }
};

// Linked lists that grew side by side, so that a cell's successor is near it but seldom adjacent.
struct Lists {
    struct Cell {
        Cell *next;
        size_t key, value;
    };
    static constexpr size_t cells = 8192;
    static constexpr size_t bytes = cells * footprint(sizeof(Cell));

    Cell *heads[4];

    static Lists *build(size_t key) {
        Lists *lists = make<Lists>();
        Random random(key);
        for (size_t value = 1; value <= cells; value++) {
            Cell *&head = lists->heads[random.below(std::size(lists->heads))];
            Cell *cell = make<Cell>();
            *cell = {head, key, value};
            head = cell;
        }
        return lists;
    }

    bool holds(size_t key) const {
        size_t sum = 0;
        for (const Cell *cell : heads) {
            for (; cell != nullptr && cell->key == key; cell = cell->next)
                sum += cell->value;
        }
        return sum == cells * (cells + 1) / 2;
    }
};

// A text as an array of pointer-free strings.
struct Strings {
    static constexpr size_t count = 250, shortest = 8, longest = 256, mean_length = 74;
    static constexpr size_t bytes = count * (sizeof(char *) + footprint(mean_length));

    char *lines[count];

    static char letter(size_t number) {
        return static_cast<char>('a' + number % 26);
    }

    static Strings *build(size_t key) {
        Strings *text = make<Strings>();
        Random random(key);
        for (char *&line : text->lines) {
            size_t length = random.skewed(shortest, longest);
            line = make_pointer_free<char>(length + 1);
            memset(line, letter(key + length), length);
            line[length] = '\0';
        }
        return text;
    }

    bool holds(size_t key) const {
        Random random(key);
        for (const char *line : lines) {
            size_t length = random.skewed(shortest, longest);
            if (line[0] != letter(key + length) || strlen(line) != length)
                return false;
        }
        return true;
    }
};

// Two columns of a table, each of 64 KiB to 1 MiB: numbers, and pointers to a few shared labels.
struct Arrays {
    static constexpr size_t shortest = 8 * KiB, longest = 128 * KiB, mean_length = 45 * KiB;
    static constexpr size_t bytes = mean_length * (sizeof(size_t) + sizeof(size_t *));
    static constexpr size_t label_count = 64;

    size_t length;
    size_t *numbers;
    size_t **labels;

    static Arrays *build(size_t key) {
        Arrays *table = make<Arrays>();
        size_t length = Random(key).skewed(shortest, longest);
        size_t *numbers = make_pointer_free<size_t>(length);
        std::iota(numbers, numbers + length, key);
        size_t **labels = make<size_t *>(length);
        for (size_t row = 0; row < label_count; row++) {
            labels[row] = make_pointer_free<size_t>(1);
            *labels[row] = key + row;
        }
        for (size_t row = label_count; row < length; row++)
            labels[row] = labels[row % label_count];
        *table = {length, numbers, labels};
        return table;
    }

    bool holds(size_t key) const {
        // A prime, so that every label is reached, and less than a page of rows.
        constexpr size_t stride = 251;
        for (size_t row = 0; row < length; row += stride) {
            if (numbers[row] != key + row || *labels[row] != key + row % label_count)
                return false;
        }
        return length >= shortest;
    }
};
