#include "core/ops/saving.h"

#include "core/util/clock.h"

#include <unistd.h>

#define ATTEMPTS 3

enum source_kind {
	DIRECTORY,
	ONE_FILE,
	STREAM,
};

ck_entry *ck_save_new_entry(const char *name, mode_t mode)
{
	ck_entry *entry = ck_entry_new(name, mode);
	int64_t now = ck_clock_wall();

	entry->uid = geteuid();
	entry->gid = getegid();
	entry->mtime = (struct timespec){now / CK_SECOND, now % CK_SECOND};
	return entry;
}

static bool classify(const struct ck_save_options *options, enum source_kind *kind, GError **error)
{
	struct stat status = {0};

	if (options->path && stat(options->path, &status) != 0)
		return ck_fail_errno(error, "cannot read %s", options->path);
	*kind = S_ISDIR(status.st_mode) ? DIRECTORY : S_ISREG(status.st_mode) ? ONE_FILE : STREAM;

	if (*kind == DIRECTORY && options->file_name)
		return ck_fail(error, EISDIR, "%s is a directory, and --as names one file",
			       options->path);
	if (*kind == STREAM && !options->file_name)
		return ck_fail(error, EINVAL, "a stream needs a file name: add --as FILE");
	if (*kind == STREAM && options->dry_run)
		return ck_fail(error, EINVAL,
			       "a dry run needs a directory or a file, not a stream");
	return !options->file_name || ck_name_check(options->file_name, error) ||
	       ck_fail_within(error, "--as: ");
}

static ck_entry *store(struct ck_saving *saving, enum source_kind kind, GError **error)
{
	const struct ck_save_options *options = saving->options;

	if (kind == DIRECTORY)
		return ck_save_directory(saving, options->path, error);

	g_autofree char *name = options->file_name ? g_strdup(options->file_name)
						   : g_path_get_basename(options->path);
	g_autoptr(ck_entry) file = kind == STREAM
					   ? ck_save_stream(saving, name, error)
					   : ck_save_one_file(saving, options->path, name, error);
	if (!file)
		return NULL;

	g_autoptr(ck_entry) top = ck_save_new_entry("", S_IFDIR | 0755);
	ck_assembly *assembly =
		ck_assembly_top(saving->repo, options->dry_run ? NULL : saving->claim, top, "");
	ck_assembly_add(assembly, file);
	saving->files = 1;
	return ck_assembly_release(assembly, true, error) ? g_steal_pointer(&top) : NULL;
}

static bool attempt(ck_repo *repo, const struct ck_save_options *options, enum source_kind kind,
		    int64_t started, struct ck_save_report *report, GError **error)
{
	g_autoptr(ck_claim) claim = ck_claim_new(repo->writer);
	g_autoptr(ck_stat_cache) stat_cache = ck_stat_cache_open(repo->kv);
	struct ck_saving saving = {
		.repo = repo,
		.options = options,
		.claim = claim,
		.stat_cache = stat_cache,
		.user = geteuid(),
	};

	g_autoptr(ck_entry) top = store(&saving, kind, error);
	if (!top || !ck_progress_check(options->progress, error))
		return false;
	*report = (struct ck_save_report){
		.files = saving.files,
		.bytes = saving.bytes,
		.files_read = saving.files_read,
		.bytes_read = saving.bytes_read,
	};
	if (options->dry_run)
		return true;
	if (!ck_assembly_commit(repo, options->name, top, claim, CK_THEN_SEAL, started, error))
		return false;

	/* It is saved, even if somebody has renamed or removed it already. */
	g_autoptr(ck_entry) sealed = ck_txn_find(repo->txn, options->name, NULL);
	if (sealed)
		report->seal = sealed->directory.seal;
	return true;
}

bool ck_save(ck_repo *repo, const struct ck_save_options *options, struct ck_save_report *report,
	     GError **error)
{
	int64_t started = ck_clock_wall();
	enum source_kind kind;

	if (!ck_assembly_check_name(repo, options->name, error) || !classify(options, &kind, error))
		return false;
	for (unsigned attempts = 1;; attempts++) {
		g_autoptr(GError) failure = NULL;
		if (attempt(repo, options, kind, started, report, &failure))
			return true;
		/* A compaction took something that this save relied on. Files can be read again. */
		if (!ck_error_is(failure, ESTALE) || kind == STREAM || attempts == ATTEMPTS)
			return ck_fail_with(error, failure);
		if (options->progress)
			options->progress->files = options->progress->bytes = 0;
	}
}
