/*
 * The requests that are in flight on one ring, by their user_data, with the addresses that they
 * name. The table lies in memory that is a root, so a pause needs no lock and never looks into it.
 *
 * Requests that share a user_data cannot be told apart. Their addresses stay until all of them
 * have completed. The caller serialises all calls on one table.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The struct starts zeroed. */
struct ph_requests {
    struct ph_request_slot *slots;
    size_t capacity, count;
};

/* These two return false if the table is full or memory has run out. */
bool ph_requests_add(struct ph_requests *requests, uint64_t user_data);
/* The request must have been added. */
bool ph_requests_add_address(struct ph_requests *requests, uint64_t user_data, uint64_t address);

/* Does nothing if no request has this user_data. */
void ph_requests_complete(struct ph_requests *requests, uint64_t user_data);

void ph_requests_clear(struct ph_requests *requests);
