/* Stores the standard input, a pipe or device, or the output of a command. */
#include "core/ops/saving.h"

#include "core/data/stream.h"
#include "core/store/text.h"
#include "core/util/clock.h"
#include "core/util/scope.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

/* How often a wait looks for an interruption, which another thread may have received. */
#define GLANCE_MS 100
#define TIME_TO_STOP (5 * CK_SECOND)

static bool read_to_end(struct ck_saving *saving, int fd, ck_entry *entry, GError **error)
{
	struct ck_progress *progress = saving->options->progress;
	g_autoptr(ck_stream) stream = ck_stream_new(saving->claim);

	fcntl(fd, F_SETPIPE_SZ, (int)CK_MIB); /* fewer wake-ups, if it is a pipe */
	while (ck_progress_check(progress, error)) {
		if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, GLANCE_MS) <= 0)
			continue;

		size_t room;
		void *buffer = ck_stream_reserve(stream, SIZE_MAX, &room);
		ssize_t count = read(fd, buffer, room);
		if (count == 0)
			return ck_stream_finish(stream, &entry->content, error);
		if (count < 0 && errno != EINTR && errno != EAGAIN)
			return ck_fail_errno(error, "cannot read the stream");
		if (count < 0)
			continue;
		ck_progress_add(progress, 0, count);
		if (!ck_stream_advance(stream, count, error))
			return false;
	}
	return false;
}

static bool has_exited(GPid child, int *status)
{
	if (waitpid(child, status, WNOHANG) != 0)
		return true;
	ck_clock_sleep(2 * CK_MILLISECOND);
	return false;
}

static void stop(GPid child)
{
	int64_t deadline = ck_clock_steady() + TIME_TO_STOP;

	kill(child, SIGTERM);
	while (!has_exited(child, NULL))
		if (ck_clock_steady() > deadline)
			kill(child, SIGKILL);
}

/* An ignored signal would stay ignored in the command. */
static void restore_sigpipe(void *unused)
{
	sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

static bool read_command(struct ck_saving *saving, ck_entry *entry, GError **error)
{
	const char *const *command = saving->options->command;
	g_auto(GStrv) environment = ck_text_child_environment();
	g_autoptr(GError) failure = NULL;
	CK_AUTO_FD int output = -1;
	GPid child;

	if (!g_spawn_async_with_pipes(NULL, (char **)command, environment,
				      G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
					      G_SPAWN_CHILD_INHERITS_STDIN,
				      restore_sigpipe, NULL, &child, NULL, &output, NULL, &failure))
		return ck_fail(error, ECHILD, "%s", failure->message);

	int status = -1;
	bool going = read_to_end(saving, output, entry, error);
	ck_close_fd(&output);
	while (going && !has_exited(child, &status))
		going = ck_progress_check(saving->options->progress, error);
	if (!going) {
		stop(child);
		return false;
	}
	if (!ck_progress_check(saving->options->progress, error))
		return false;
	if (WIFSIGNALED(status))
		return ck_fail(error, ECHILD, "%s was killed by signal %d, so nothing was saved",
			       command[0], WTERMSIG(status));
	return status == 0 ||
	       ck_fail(error, ECHILD, "%s exited with status %d, so nothing was saved", command[0],
		       WEXITSTATUS(status));
}

static bool read_source(struct ck_saving *saving, ck_entry *entry, GError **error)
{
	const struct ck_save_options *options = saving->options;

	if (options->command)
		return read_command(saving, entry, error);
	if (!options->path)
		return read_to_end(saving, STDIN_FILENO, entry, error);

	/* A FIFO opens at once this way, and poll() waits for its writer. */
	CK_AUTO_FD int fd = open(options->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return ck_fail_errno(error, "cannot read %s", options->path);
	return read_to_end(saving, fd, entry, error);
}

ck_entry *ck_save_stream(struct ck_saving *saving, const char *name, GError **error)
{
	g_autoptr(ck_entry) entry = ck_save_new_entry(name, S_IFREG | saving->options->stream_mode);

	if (!read_source(saving, entry, error))
		return NULL;
	saving->files_read = 1;
	saving->bytes = saving->bytes_read = entry->content.size;
	return g_steal_pointer(&entry);
}
