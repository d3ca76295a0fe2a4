#include "tools/daemon.h"

#include "core/util/io.h"
#include "core/util/scope.h"
#include "tools/cli.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <syslog.h>

static int await_child(pid_t child, int pipe)
{
	char byte;
	int status;

	if (ck_io_read(pipe, &byte, 1, CK_IO_STREAM) == 1)
		return EXIT_SUCCESS;
	if (waitpid(child, &status, 0) < 0)
		return EXIT_FAILURE;
	return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNAL + WTERMSIG(status);
}

/* A daemon that kept a script's lock or pipe open would block others. One may hold the password. */
static GArray *list_inherited(void)
{
	GArray *inherited = g_array_new(false, false, sizeof(int));
	g_autoptr(GDir) descriptors = g_dir_open("/proc/self/fd", 0, NULL);

	for (const char *name; descriptors && (name = g_dir_read_name(descriptors));) {
		int fd = (int)g_ascii_strtoll(name, NULL, 10);

		if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
			g_array_append_val(inherited, fd);
	}
	return inherited;
}

bool daemon_fork(struct daemon *daemon, GError **error)
{
	int ends[2];
	pid_t child;

	if (pipe2(ends, O_CLOEXEC) < 0 || (child = fork()) < 0)
		return ck_fail_errno(error, "cannot go into the background");
	close(ends[child ? 1 : 0]);
	if (child)
		_exit(await_child(child, ends[0]));
	*daemon = (struct daemon){ends[1], list_inherited()};
	return true;
}

static void log_to_syslog(const char *domain, GLogLevelFlags level, const char *message,
			  void *unused)
{
	g_autofree char *line = printable(message);

	syslog(level & G_LOG_LEVEL_WARNING ? LOG_WARNING : LOG_NOTICE, "%s", line);
}

void daemon_detach(struct daemon *daemon)
{
	CK_AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	setsid();
	if (chdir("/") < 0)
		g_warning("cannot leave the working directory: %s", g_strerror(errno));
	openlog("ckptfs", LOG_PID, LOG_DAEMON);
	g_log_set_handler(G_LOG_DOMAIN, G_LOG_LEVEL_WARNING | G_LOG_LEVEL_MESSAGE, log_to_syslog,
			  NULL);
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		dup2(null, fd);
	for (size_t i = 0; i < daemon->inherited->len; i++)
		close(g_array_index(daemon->inherited, int, i));
	g_clear_pointer(&daemon->inherited, g_array_unref);
	ck_io_write(daemon->pipe, "", 1, CK_IO_STREAM);
	ck_close_fd(&daemon->pipe);
}
