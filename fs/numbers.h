/*
 * Inode numbers: unique and stable for a mount's life, without remembering every file seen. A
 * number is a hash of the directory's number and the name. Only the exceptions are kept: names
 * that were renamed or linked, and names whose own number is in use elsewhere. Not thread-safe.
 */
#pragma once
#include "core/format/entry.h"

#define CK_TOP_NUMBER 1

struct ck_numbers {
	GHashTable *pins;  /* natural numbers, to the ones that stand in for them */
	GHashTable *taken; /* numbers that no name gets by nature, to how many hold them */
	uint64_t invented;
};

void ck_numbers_init(struct ck_numbers *numbers);
void ck_numbers_clear(struct ck_numbers *numbers);

uint64_t ck_natural_number(uint64_t directory, const char *name);
uint64_t ck_number_of(struct ck_numbers *numbers, uint64_t directory, const char *name);
void ck_number_assign(struct ck_numbers *numbers, uint64_t directory, const char *name,
		      uint64_t number);
void ck_number_unassign(struct ck_numbers *numbers, uint64_t directory, const char *name);

/* The number that a file's hard links share outside checkpoints, and that within one. */
uint64_t ck_number_of_live_link(struct ck_numbers *numbers, uint64_t directory, const char *name,
				const ck_entry *entry);
uint64_t ck_number_of_link(struct ck_numbers *numbers, uint64_t checkpoint, const ck_entry *entry);
/* Lets the first checkpoint that comes to hold these links keep the number they have now. */
void ck_number_assign_link(struct ck_numbers *numbers, const ck_entry *entry, uint64_t number);
void ck_number_unassign_link(struct ck_numbers *numbers, const ck_entry *entry);

/* For a file that has lost its name and is still in use. */
void ck_number_hold(struct ck_numbers *numbers, uint64_t number);
void ck_number_release(struct ck_numbers *numbers, uint64_t number);
