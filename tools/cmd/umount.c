#include "core/util/scope.h"
#include "tools/commands.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#define EXIT_WAIT_MS 30000

static bool unmount_as_user(const char *path, bool lazy, GError **error)
{
	const char *command[] = {"fusermount3", lazy ? "-uz" : "-u", "--", path, NULL};
	g_autofree char *complaint = NULL;
	int status;

	if (!g_spawn_sync(NULL, (char **)command, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL,
			  &complaint, &status, error))
		return false;
	return status == 0 || ck_fail(error, EIO, "%s", g_strchomp(complaint));
}

static bool unmount(const char *path, bool lazy, GError **error)
{
	if (umount2(path, UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0)) == 0)
		return true;
	if (errno == EBUSY)
		return ck_fail(
			error, EBUSY,
			"%s is busy: close its files and leave its directories, or use --lazy",
			path);
	return errno == EPERM ? unmount_as_user(path, lazy, error)
			      : ck_fail_errno(error, "cannot unmount %s", path);
}

static bool report_failures(const json_t *status, GError **error)
{
	json_int_t count = json_integer_value(json_object_get(status, "failed_writes"));
	const json_t *failure;
	size_t i;

	json_array_foreach (json_object_get(status, "failures"), i, failure)
		print_warning("%s: %s", json_string_value(json_object_get(failure, "path")),
			      json_string_value(json_object_get(failure, "error")));
	return !count || ck_fail(error, EIO, "unmounted, but %s did not reach the store",
				 format_count(count, "write").text);
}

static bool run(struct cli *cli, GError **error)
{
	g_autofree char *path = cli_resolve_local(cli->args[0]);
	g_autoptr(GError) failure = NULL;
	json_auto_t *status = NULL;
	bool lazy = cli->options.lazy;
	pid_t pid = 0;

	if (!*cli->args[0] || !ck_is_mount_point(path))
		return ck_fail(error, EINVAL, "'%s' is not a ckptfs mount point", cli->args[0]);
	if (ck_control_settle(path, &pid, &failure))
		status = ck_control_status(path, &failure);
	if (ck_error_is(failure, ENOTCONN)) {
		print_warning("the process that served %s has died", path);
		return unmount(path, lazy, error);
	}
	if (failure && !lazy)
		return ck_fail(
			error, failure->code,
			"%s stays mounted, since it may have unsaved changes: %s; try again, or "
			"use --lazy",
			path, failure->message);

	CK_AUTO_FD int daemon = pid && !lazy ? (int)syscall(SYS_pidfd_open, pid, 0) : -1;
	if (!unmount(path, lazy, error))
		return false;
	/* A bind mount, or a copy in another namespace, keeps the daemon going. */
	if (daemon >= 0 && poll(&(struct pollfd){daemon, POLLIN, 0}, 1, EXIT_WAIT_MS) == 0)
		print_warning("process %d is still running: %s may be mounted elsewhere too", pid,
			      path);
	return failure ? ck_fail_with(error, failure) : report_failures(status, error);
}

const struct command command_umount = {
	.name = "umount",
	.synopsis = "DIR",
	.summary = "commit what a mount has queued, and unmount it",
	.description = "Waits until every change is in the store, unmounts DIR, and waits for the "
		       "mount's process to end. It fails, naming the files, if any write did not "
		       "reach the store. While changes cannot be committed, DIR stays mounted.",
	.examples = "ckptfs umount /mnt/ckpt",
	.options = "lazy",
	.least_args = 1,
	.most_args = 1,
	.run = run,
};
