/*
 * Trials of what phalloc asks of the kernel. Where the library has code for a facility, the trial
 * runs that code. A trial may wreck its process or be killed, so each runs in a child of its own.
 */
#pragma once

enum grade {
    GRADE_OK,
    GRADE_LIMITED, /* phalloc works, but something is slower or missing */
    GRADE_FAILED,  /* it does not work */
};

struct finding {
    enum grade grade;
    char text[512];
};

struct facility {
    const char *name;
    struct finding (*try)(void);
    /* What it means for the user if the grade is GRADE_OK, and if not. */
    const char *benefit, *loss;
};

/* The table ends with a row that has no name. */
extern const struct facility facilities[];

__attribute__((format(printf, 2, 3))) struct finding found(enum grade grade, const char *format,
                                                           ...);
