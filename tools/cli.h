/* What a subcommand is, and what it is given. tools/cmd/ls.c is a short example. */
#pragma once
#include "core/ops/compact.h"
#include "fs/control.h"
#include "tools/options.h"
#include "tools/output.h"
#include "tools/usage.h"
#include "tools/values.h"

enum exit_status {
	EXIT_USAGE = 2,
	EXIT_DAMAGE = 3,      /* found by `verify` */
	EXIT_UNREACHABLE = 4, /* the store did not answer */
	EXIT_SIGNAL = 128,    /* plus its number */
};

#define ANY_NUMBER G_MAXUINT

/* One run of the program. */
struct cli {
	const struct command *command;
	struct options options;
	char **args; /* what is not an option; NULL-terminated */
	unsigned arg_count;
	unsigned args_before_dashes; /* arg_count if there is no `--` */
	struct ck_progress progress;
	ck_repo *repo;		 /* once it is open; main() frees it */
	struct ck_secret secret; /* that opened it; its file may be a pipe, and so is read once */
	char *mount_point;	 /* if a name led into a mount */
	bool names_are_local;	 /* a relative name did, so the later ones are relative too */
	int failure_status;	 /* the exit status if the command fails, unless 0 */
};

/* Its help, man page and completions are made from this. */
struct command {
	const char *name;	 /* one word, or two as in "cache warm" */
	const char *synopsis;	 /* the arguments; a line for each form */
	const char *summary;	 /* one short line */
	const char *description; /* paragraphs, with '\n' between them; they get wrapped */
	const char *examples;	 /* a line each */
	const char *options; /* names in option_table, with spaces between; globals are implied */
	unsigned least_args, most_args;
	bool (*run)(struct cli *cli, GError **error);
};

/* NULL-terminated, in the order of the help. */
extern const struct command *const commands[];

/* Its own options in the order that it names them, or the global ones for NULL. */
GPtrArray *command_options(const struct command *command);
/* Fills in the command, its arguments and the options that flags give. */
bool cli_parse(struct cli *cli, char **argv, GError **error);

/* The options for opening cli->options.repo. Release them with cli_repo_options_clear(). */
bool cli_repo_options(struct cli *cli, struct ck_repo_options *options, GError **error);
void cli_repo_options_clear(struct ck_repo_options *options);
typedef struct ck_repo_options ck_repo_options;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ck_repo_options, cli_repo_options_clear)
/* Either file may be NULL; with neither, there is no secret. The caller frees secret->bytes. */
bool cli_read_secret(const char *password_file, const char *key_file, struct ck_secret *secret,
		     GError **error);

/* Those given, or else the usual one. */
char **cli_cache_directories(struct options *options);
/* Opens cli->repo, unless it is open already. */
bool cli_open(struct cli *cli, GError **error);
/* Opens the repository that --to names. The caller frees it. */
ck_repo *cli_open_destination(struct cli *cli, GError **error);
/* The settings of --max-memory, --grace and the like, to schedule and execute. */
struct ck_compact_options cli_compact_options(struct cli *cli);

/*
 * Turns what a user typed into a path in the repository, which need not exist; NULL gives "".
 * Opens cli->repo, since a path inside a mount says which one is meant. Resolves `@latest`.
 */
char *cli_resolve(struct cli *cli, const char *name, GError **error);
/* Only finds the mount, if any, that the name leads into. */
bool cli_locate(struct cli *cli, const char *name, ck_mounted **mounted, GError **error);
/* As cli_resolve(), for a name that must exist. `path` may be NULL. */
ck_entry *cli_find(struct cli *cli, const char *name, char **path, GError **error);
/* As cli_resolve(), for a name that is in the open repository whatever it looks like. */
char *cli_resolve_name(struct cli *cli, const char *name, GError **error);
/* An absolute local path, with links followed as far as it can be reached. */
char *cli_resolve_local(const char *path);

/* The whole result of a small change, as in "pinned orders/chk-1", or as JSON. */
void cli_announce(struct cli *cli, const char *done, const char *path);
/* What a command did, in one line on standard output. --quiet and --json leave it out. */
void cli_summary(struct cli *cli, const char *format, ...) G_GNUC_PRINTF(2, 3);
