/* From options to an open repository. */
#include "core/util/clock.h"
#include "tools/cli.h"
#include "tools/textfile.h"

#include <sched.h>

/* Keyboards and editors differ in whether an accent is a character of its own. */
static struct ck_secret password_secret(const char *password)
{
	char *bytes = g_utf8_validate(password, -1, NULL)
			      ? g_utf8_normalize(password, -1, G_NORMALIZE_NFC)
			      : g_strdup(password);

	return (struct ck_secret){CK_SECRET_PASSWORD, g_bytes_new_take(bytes, strlen(bytes))};
}

static bool read_password(const char *path, struct ck_secret *secret, GError **error)
{
	g_auto(GStrv) lines = textfile_lines(path, error);
	const char *password = NULL;

	if (!lines)
		return ck_fail_within(error, "password file: ");
	for (char **line = lines; *line; line++) {
		if (*g_strstrip(*line) && password)
			return ck_fail(error, EINVAL, "the password file %s has more than one line",
				       path);
		password = **line ? *line : password;
	}
	if (!password)
		return ck_fail(error, EINVAL, "the password file %s is empty", path);
	*secret = password_secret(password);
	return true;
}

bool cli_read_secret(const char *password_file, const char *key_file, struct ck_secret *secret,
		     GError **error)
{
	*secret = (struct ck_secret){CK_SECRET_NONE, NULL};
	if (password_file && key_file)
		return usage_fail(error, "give a password file or a key file, not both");
	if (!key_file)
		return !password_file || read_password(password_file, secret, error);
	*secret = (struct ck_secret){CK_SECRET_KEY_FILE, textfile_bytes(key_file, error)};
	if (!secret->bytes)
		return ck_fail_within(error, "key file: ");
	if (g_bytes_get_size(secret->bytes))
		return true;
	g_clear_pointer(&secret->bytes, g_bytes_unref);
	return ck_fail(error, EINVAL, "the key file %s is empty", key_file);
}

/* Of the three ways to give a secret, the one from the strongest origin counts. */
static bool choose_secret(const struct options *options, struct ck_secret *secret, GError **error)
{
	g_autofree char *password = g_strstrip(g_strdup(g_getenv("CKPTFS_PASSWORD") ?: ""));
	enum origin of_variable = *password ? FROM_ENVIRONMENT : FROM_DEFAULT;
	enum origin of_password = options_origin(options, "password-file");
	enum origin of_key = options_origin(options, "key-file");
	enum origin of_files = MAX(of_password, of_key);

	if (*password && of_variable == of_files)
		return usage_fail(error, "both CKPTFS_PASSWORD and %s are set: unset one",
				  of_key == of_files ? "CKPTFS_KEY_FILE" : "CKPTFS_PASSWORD_FILE");
	if (of_variable <= of_files)
		return cli_read_secret(of_password == of_files ? options->password_file : NULL,
				       of_key == of_files ? options->key_file : NULL, secret,
				       error);
	*secret = password_secret(password);
	return true;
}

/* Affinity, and a container's CPU quota, both leave fewer than the machine has. */
static unsigned usable_cores(void)
{
	g_autofree char *quota = NULL;
	cpu_set_t allowed;
	unsigned cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
				 ? CPU_COUNT(&allowed)
				 : g_get_num_processors();

	if (g_file_get_contents("/sys/fs/cgroup/cpu.max", &quota, NULL, NULL)) {
		char *rest;
		uint64_t time = g_ascii_strtoull(quota, &rest, 10);
		uint64_t period = g_ascii_strtoull(rest, NULL, 10);

		if (time && period)
			cores = MIN(cores, (time + period - 1) / period);
	}
	return cores;
}

char **cli_cache_directories(struct options *options)
{
	if (!options->cache_dirs) {
		g_autofree char *usual = g_build_filename(g_get_user_cache_dir(), "ckptfs", NULL);

		options_append(&options->cache_dirs, usual);
	}
	return options->cache_dirs;
}

static struct ck_repo_options repo_options_for(struct options *options, const char *url)
{
	return (struct ck_repo_options){
		.url = url,
		.store = options->store,
		.cache = {.directories = (const char *const *)cli_cache_directories(options),
			  .size = options->cache_size,
			  .patient = options->offline},
		.no_deltas = options->no_deltas,
		.cores = usable_cores(),
		.uploads = options->uploads,
	};
}

bool cli_repo_options(struct cli *cli, struct ck_repo_options *options, GError **error)
{
	*options = repo_options_for(&cli->options, cli->options.repo);
	options->offline = cli->options.offline;
	if (!options->url)
		return usage_fail(error, "no repository given: use --repo, or set CKPTFS_REPO");
	return choose_secret(&cli->options, &options->secret, error);
}

void cli_repo_options_clear(struct ck_repo_options *options)
{
	g_clear_pointer(&options->secret.bytes, g_bytes_unref);
}

static void say_how_old(ck_repo *repo)
{
	int64_t confirmed = ck_log_head(repo->data.log).confirmed_at;

	print_warning("offline: this is the repository as of %s, %s ago",
		      format_time(confirmed).text,
		      format_duration(ck_clock_wall() - confirmed).text);
}

bool cli_open(struct cli *cli, GError **error)
{
	g_auto(ck_repo_options) options = {0};

	if (cli->repo)
		return true;
	if (!cli_repo_options(cli, &options, error))
		return false;
	cli->repo = ck_repo_open(&options, error);
	if (!cli->repo) {
		suggest(error, ENOKEY, "use --key-file, --password-file or CKPTFS_PASSWORD");
		return !options.offline &&
		       suggest(error, EHOSTUNREACH, "--offline reads what this host has cached");
	}
	cli->secret =
		(struct ck_secret){options.secret.kind, g_steal_pointer(&options.secret.bytes)};
	if (options.offline)
		say_how_old(cli->repo);
	return true;
}

ck_repo *cli_open_destination(struct cli *cli, GError **error)
{
	struct options *given = &cli->options;
	g_auto(ck_repo_options) options = repo_options_for(given, given->to);
	ck_repo *repo = NULL;

	if (cli_read_secret(given->to_password_file, given->to_key_file, &options.secret, error))
		repo = ck_repo_open(&options, error);
	if (!repo)
		suggest(error, ENOKEY, "use --to-key-file or --to-password-file");
	return repo;
}

struct ck_compact_options cli_compact_options(struct cli *cli)
{
	const struct options *given = &cli->options;

	return (struct ck_compact_options){
		.schedule = !given->execute_only,
		.execute = !given->schedule_only,
		.dry_run = given->dry_run,
		.newest_first = given->order == ORDER_LIFO,
		.tasks = given->tasks,
		.max_memory = given->max_memory,
		.keep_deleted = given->keep_deleted,
		.grace = given->grace,
		.keep_unfinished = given->keep_unfinished,
		.progress = &cli->progress,
	};
}
