/* One seed's run: hosts that work on a bucket, and a ledger of all that they were told. */
#pragma once
#include "tests/sim/fixture.h"

enum presence {
	ABSENT,
	PRESENT,
	TRASHED,
	IN_DOUBT, /* for good: nobody touches it again */
};

/* A name is used once, so a change that is applied twice fails its own precondition. */
struct item {
	char *path;
	struct menu menu;
	enum presence presence;
	bool sealed;
	bool busy;	  /* a change to it is under way */
	unsigned changes; /* that were begun */
	int64_t trashed_at;
};

/* Names 0, 1 and so on in a directory, which one process posts in order. */
struct journal {
	char *path;
	unsigned posted, durable;
};

/* What a stat cache would know of a file. */
struct memory {
	struct recipe recipe;
	struct ck_content content;
	GBytes *proof;
};

struct simulation {
	bucket *store;
	struct ck_repo_options options;
	struct ck_compact_options compaction;
	int64_t skew; /* the most that a clock is off */
	/* One request in so many, or none for 0. */
	unsigned fault_rate, pause_rate, crash_rate;
	int64_t longest_pause;
	unsigned families, versions;

	GPtrArray *items, *journals;
	GArray *memories;
};

/* One life of a host, from opening the repository to a crash or a clean end. */
struct process {
	struct simulation *simulation;
	ck_repo *repo;
	bool crashed;
	int64_t cut_off_until;
	struct journal *journal;
};

enum role {
	WRITER,
	READER,
	COMPACTOR,
	FOLDER,
	ROLES,
};

/* Does one thing that the role does, and fails the test if what it is told cannot be true. */
void act(struct process *process, enum role role);
/* Whether the error is one that a faulty link explains. */
bool is_outage(const GError *error);

void ledger_open(struct simulation *simulation);
struct item *ledger_add(struct simulation *simulation, const struct menu *menu);
/* NULL if there is no such item that is not busy. */
struct item *ledger_pick(struct simulation *simulation, enum presence presence);
struct journal *ledger_add_journal(struct simulation *simulation);
/* False only if the store is. Sets *entry, unless the trash has had the time to drop the item. */
bool ledger_find_in_trash(const struct simulation *simulation, ck_repo *repo,
			  const struct item *item, ck_entry **entry, GError **error);
/* Compares the ledger with what a new host finds, once all work has ended. */
void ledger_check(const struct simulation *simulation);
void ledger_close(struct simulation *simulation);
