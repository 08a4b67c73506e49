/* The heap profile. It is written at exit, at a new peak, on a signal or on the program's call. */
#pragma once

/* Sets the heap's sampling hooks, if sampling is on. Call this before anything allocates. */
void ph_profile_start(void);

/* Resolves PHALLOC_PROFILE's path and sets up the signal. Call this later in start-up. */
void ph_profile_prepare(void);

/* Writes a profile. Returns 0 or an errno value, which is ENOTSUP if sampling is off. */
int ph_profile_write(int descriptor);

/* At exit: writes the last profile, or one line on why it cannot. */
void ph_profile_finish(void);
