/* The heap profile: starts the sampling, and writes when PHALLOC_PROFILE and its like say so. */
#pragma once

/* At start-up, before anything allocates. It does nothing unless sampling is on. */
void ph_profile_start(void);

/* Later in start-up: notes what the destination means before the program can change that. */
void ph_profile_prepare(void);

/* Returns 0 or an errno value, which is ENOTSUP if sampling is off. */
int ph_profile_write(int descriptor);

/* At exit: writes the last profile, or one line on why it cannot. */
void ph_profile_finish(void);
