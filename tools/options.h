/* Every option, in one table that serves flags, `-o` lists, the environment and the config file. */
#pragma once
#include "core/ops/retention.h"

enum compaction_mode {
	COMPACTION_ONLINE,
	COMPACTION_SCHEDULE,
	COMPACTION_OFF,
};

enum plan_order {
	ORDER_FIFO,
	ORDER_LIFO,
};

/* Durations are nanoseconds and sizes are bytes. A list is NULL, or a NULL-terminated vector. */
struct options {
	/* Every command. */
	char *repo, *config, *password_file, *key_file, *stats_file;
	char **cache_dirs;
	uint64_t cache_size;
	struct ck_store_options store;
	bool offline, quiet, json, help;

	/* Writing. */
	bool no_deltas;
	unsigned uploads, compact_every;
	unsigned compaction; /* enum compaction_mode */

	/* init, key, copy */
	bool encrypt;
	char *new_password_file, *new_key_file;
	char *to, *to_password_file, *to_key_file;

	/* save, restore, cache */
	char *as;
	char **excludes;
	bool dry_run, reread, update, overwrite, sync, follow;

	/* mount, umount, status */
	bool foreground, async, no_xattr, lazy, prometheus;
	char *subdir;
	char **seal_rules;
	char **kernel_options; /* those of mount(8), such as "ro" and "allow_other" */

	/* History. */
	bool sealed_only, deleted, long_format, recursive;
	struct ck_policy policy;
	char *output;

	/* compact, verify */
	bool schedule_only, execute_only, list, service, repair;
	unsigned order; /* enum plan_order */
	unsigned tasks;
	uint64_t max_memory;
	int64_t interval, keep_deleted, grace, keep_unfinished;
	double read_share;

	GHashTable *origins; /* struct option_spec to enum origin */
};

/* Each beats those before it. */
enum origin {
	FROM_DEFAULT,
	FROM_FILE,
	FROM_ENVIRONMENT,
	FROM_FLAG,
};

enum option_type {
	OPTION_SWITCH,	 /* bool */
	OPTION_TEXT,	 /* char * */
	OPTION_PATH,	 /* char *, made absolute, since a daemon leaves its directory */
	OPTION_PATHS,	 /* char **: such paths, with commas or colons between them */
	OPTION_REPEATED, /* char **: one element each time that it is given */
	OPTION_COUNT,	 /* unsigned */
	OPTION_SIZE,	 /* uint64_t */
	OPTION_DURATION, /* int64_t */
	OPTION_PERCENT,	 /* double, 0 to 1; without a value, 1 */
	OPTION_CHOICE,	 /* unsigned: the position in `value`, which is "a|b|c" */
	OPTION_LIST,	 /* more options, with commas between them */
};

enum option_scope {
	SCOPE_FLAG,	      /* only on the command line, of the commands that name it */
	SCOPE_SETTING,	      /* in the environment and the config file too */
	SCOPE_GLOBAL_FLAG,    /* these two are likewise, */
	SCOPE_GLOBAL_SETTING, /* for every command */
};

struct option_spec {
	const char *name;
	enum option_scope scope;
	enum option_type type;
	size_t offset;
	const char *value; /* what help calls it */
	const char *help;
	const char *initial; /* the default, as a user would type it */
	char letter;
	unsigned most;	 /* of a count, if not 0 */
	bool needs_unit; /* a small bare number is refused as a size */
};

/* Ends with a nameless element. */
extern const struct option_spec option_table[];
/* The options of mount(8) that `-o` passes on. Those ending in '=' or '-' are prefixes. */
extern const char *const kernel_option_names[];

static inline bool option_is_global(const struct option_spec *spec)
{
	return spec->scope == SCOPE_GLOBAL_FLAG || spec->scope == SCOPE_GLOBAL_SETTING;
}

static inline bool option_is_setting(const struct option_spec *spec)
{
	return spec->scope == SCOPE_SETTING || spec->scope == SCOPE_GLOBAL_SETTING;
}

static inline bool option_needs_value(const struct option_spec *spec)
{
	return spec->type != OPTION_SWITCH && spec->type != OPTION_PERCENT;
}

/* Letter case does not matter, and '_' is '-'. NULL if there is none. */
const struct option_spec *option_find(const char *name);
/* "CKPTFS_CACHE_DIR" for "cache-dir". */
char *option_variable(const struct option_spec *spec);

void options_init(struct options *options);
void options_clear(struct options *options);
/* Leaves alone what a stronger origin has set. `text` is NULL if no value was given. */
bool options_set(struct options *options, const struct option_spec *spec, const char *text,
		 enum origin origin, GError **error);
enum origin options_origin(const struct options *options, const char *name);
/* Appends a copy of `text`. */
void options_append(char ***list, const char *text);
/* Fills in, from the environment and the config file, what flags have not set. */
bool options_load_settings(struct options *options, GError **error);
