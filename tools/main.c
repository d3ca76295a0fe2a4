#include "core/util/io.h"
#include "tools/help.h"
#include "tools/meter.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#define CORES_PER_ARENA 4

static void log_message(const char *domain, GLogLevelFlags level, const char *message, void *unused)
{
	print_warning("%s", message);
}

static void prepare_process(void)
{
	struct rlimit files;

	/* Else a file that we open could take a closed stream's number, and be printed into. */
	for (int fd = 0; fd <= 2; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) < 0)
			exit(EXIT_FAILURE);
	/* Packs and read buffers come and go all the time: keep their pages instead of faulting. */
	mallopt(M_MMAP_THRESHOLD, 32 * CK_MIB);
	mallopt(M_TRIM_THRESHOLD, 64 * CK_MIB);
	/* Each arena keeps its own such pages, and most of our threads only wait for the store. */
	mallopt(M_ARENA_MAX, 1 + g_get_num_processors() / CORES_PER_ARENA);
	if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
		files.rlim_cur = files.rlim_max;
		setrlimit(RLIMIT_NOFILE, &files);
	}
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	g_log_set_handler(G_LOG_DOMAIN, G_LOG_LEVEL_WARNING | G_LOG_LEVEL_MESSAGE, log_message,
			  NULL);
}

/* So that the next command in a script finds the change in the mount through which it was made. */
static void update_mount(const struct cli *cli)
{
	g_autoptr(GError) error = NULL;

	if (cli->mount_point && cli->repo && ck_log_head(cli->repo->data.log).own_seq &&
	    !ck_control_sync(cli->mount_point, &error))
		print_warning("%s may not show the change yet: %s", cli->mount_point,
			      error->message);
}

static bool write_stats(const struct cli *cli, GError **error)
{
	struct ck_store_counters counts = cli->repo ? ck_store_counters(cli->repo->data.store)
						    : (struct ck_store_counters){0};
	json_auto_t *stats = JSON_COUNTS(
		json_object(), {"gets", counts.gets}, {"puts", counts.puts},
		{"lists", counts.lists}, {"deletes", counts.deletes}, {"retries", counts.retries},
		{"errors", counts.errors}, {"bytes_sent", counts.bytes_sent},
		{"bytes_received", counts.bytes_received});

	return json_dump_file(stats, cli->options.stats_file, 0) == 0 ||
	       ck_fail_errno(error, "cannot write %s", cli->options.stats_file);
}

static bool run(struct cli *cli, char **argv, GError **error)
{
	if (!cli_parse(cli, argv, error))
		return false;
	if (cli->options.help) {
		help_print(cli->command);
		return true;
	}

	bool done = options_load_settings(&cli->options, error) && cli->command->run(cli, error);
	update_mount(cli);
	return (!cli->options.stats_file || write_stats(cli, done ? error : NULL)) && done;
}

static int report_failure(const struct cli *cli, const GError *error)
{
	/* Whoever closed the pipe, such as `head`, has all that it wants. */
	if (ck_error_is(error, EPIPE))
		return EXIT_SIGNAL + SIGPIPE;
	print_error(error);
	if (meter_signal())
		return EXIT_SIGNAL + meter_signal();
	if (cli->failure_status)
		return cli->failure_status;
	if (error->domain == USAGE_ERROR)
		return EXIT_USAGE;
	return ck_error_is(error, EHOSTUNREACH) ? EXIT_UNREACHABLE : EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	static struct cli cli; /* signal handlers point into it */
	g_autoptr(GError) error = NULL;

	prepare_process();
	options_init(&cli.options);

	bool done = run(&cli, argv + (argc > 0), &error);
	done = print_flush(done ? &error : NULL) && done;
	int status = done ? EXIT_SUCCESS : report_failure(&cli, error);

	g_clear_pointer(&cli.repo, ck_repo_free);
	g_clear_pointer(&cli.secret.bytes, g_bytes_unref);
	g_free(cli.mount_point);
	g_free(cli.args);
	options_clear(&cli.options);
	return status;
}
