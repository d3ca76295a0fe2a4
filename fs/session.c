/* A mount's life: connecting to the kernel, serving it, and draining at the end. */
#include "fs/handlers.h"

#include "core/util/scope.h"
#include "fs/numbers.h"
#include "fs/protocol.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

/* Each call that waits for the store holds a thread, and readers must still find one. */
#define THREADS_MAX 1024
#define BACKGROUND_REQUESTS 32
#define KERNEL_READAHEAD_KIB "4096"
#define WATCH_INTERVAL (250 * CK_MILLISECOND)

struct watchdog {
	struct ck_session *session;
	ck_group *refreshes;
	atomic_bool refreshing;
	pthread_mutex_t lock; /* guards `stopping` */
	pthread_cond_t woken;
	bool stopping;
};

static void on_init(void *context, struct fuse_conn_info *connection)
{
	const struct ck_mount_options *options = ((struct ck_session *)context)->view->options;
	unsigned wanted = FUSE_CAP_CACHE_SYMLINKS | FUSE_CAP_READDIRPLUS;

	/* Without it, each write(2) is a request. With it, each close(2) is, even a reader's. */
	if (!options->read_only)
		wanted |= FUSE_CAP_WRITEBACK_CACHE;
	if (options->shared && !options->no_xattr)
		wanted |= FUSE_CAP_POSIX_ACL;
	connection->want |= wanted & connection->capable;
	connection->want &=
		~(FUSE_CAP_ATOMIC_O_TRUNC | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO |
		  FUSE_CAP_HANDLE_KILLPRIV | FUSE_CAP_EXPORT_SUPPORT | FUSE_CAP_SPLICE_READ);
	connection->max_background = BACKGROUND_REQUESTS;
	connection->congestion_threshold = BACKGROUND_REQUESTS;
	connection->time_gran = 1;
}

static struct fuse_lowlevel_ops choose_handlers(const struct ck_mount_options *options)
{
	struct fuse_lowlevel_ops ops = {.init = on_init};

	ck_handle_names(&ops);
	ck_handle_listings(&ops);
	ck_handle_attributes(&ops);
	ck_handle_files(&ops);
	ck_handle_commands(&ops);
	if (!options->no_xattr)
		ck_handle_xattrs(&ops);
	if (options->read_only)
		ops.flush = NULL;
	return ops;
}

G_GNUC_PRINTF(2, 0)
static void log_for_libfuse(enum fuse_log_level level, const char *format, va_list arguments)
{
	g_autofree char *message = g_strdup_vprintf(format, arguments);

	g_warning("%s", g_strchomp(message));
}

static bool connect_to_kernel(struct ck_session *session, GError **error)
{
	const struct ck_mount_options *options = session->view->options;
	struct fuse_lowlevel_ops ops = choose_handlers(options);
	g_autofree char *source = g_strconcat("fsname=", options->url, NULL);
	g_autofree char *list = g_strdup("-odefault_permissions,subtype=" CK_SUBTYPE);

	fuse_opt_add_opt_escaped(&list, source);
	for (const char *const *option = options->kernel_options; *option; option++)
		fuse_opt_add_opt_escaped(&list, *option);
	fuse_opt_add_opt(&list, options->read_only ? "ro" : "rw");

	struct fuse_args arguments = FUSE_ARGS_INIT(2, ((char *[]){CK_SUBTYPE, list, NULL}));
	fuse_set_log_func(log_for_libfuse);
	session->fuse = fuse_session_new(&arguments, &ops, sizeof(ops), session);
	fuse_opt_free_args(&arguments);
	if (!session->fuse)
		return ck_fail(error, EINVAL, "FUSE refuses the mount options");
	if (fuse_set_signal_handlers(session->fuse) == 0 &&
	    fuse_session_mount(session->fuse, options->mount_point) == 0)
		return true;
	fuse_remove_signal_handlers(session->fuse);
	fuse_session_destroy(session->fuse);
	return ck_fail(error, EIO, "cannot mount at %s; `ckptfs save` and `restore` need no mount",
		       options->mount_point);
}

/* Only root may, and only after INIT, which sets it back. Others get reads of 128 KiB. */
static void raise_kernel_readahead(const char *mount_point)
{
	struct statx status;
	if (statx(AT_FDCWD, mount_point, AT_STATX_DONT_SYNC, 0, &status) < 0)
		return;

	g_autofree char *path = g_strdup_printf("/sys/class/bdi/%u:%u/read_ahead_kb",
						status.stx_dev_major, status.stx_dev_minor);
	CK_AUTO_FD int fd = open(path, O_WRONLY | O_CLOEXEC);
	ck_io_write(fd, KERNEL_READAHEAD_KIB, strlen(KERNEL_READAHEAD_KIB), CK_IO_STREAM);
}

static bool answer_init(struct fuse_session *fuse)
{
	struct fuse_buf buffer = {0};
	bool received = fuse_session_receive_buf(fuse, &buffer) > 0;

	if (received)
		fuse_session_process_buf(fuse, &buffer);
	free(buffer.mem);
	return received && !fuse_session_exited(fuse);
}

static bool refresh(void *context, GError **error)
{
	struct watchdog *watchdog = context;

	ck_view_refresh(watchdog->session->view, CK_MAX_AGE, NULL);
	watchdog->refreshing = false;
	return true;
}

static bool watch(void *context, GError **error)
{
	struct watchdog *watchdog = context;

	CK_LOCK(&watchdog->lock);
	while (!watchdog->stopping) {
		ck_calls_interrupt(watchdog->session);
		if (ck_view_is_in_doubt(watchdog->session->view) &&
		    !atomic_exchange(&watchdog->refreshing, true))
			ck_group_run(watchdog->refreshes, refresh, watchdog);
		ck_clock_wait(&watchdog->woken, &watchdog->lock, WATCH_INTERVAL);
	}
	return true;
}

static bool serve(struct ck_session *session, GError **error)
{
	const struct ck_mount_options *options = session->view->options;

	if (!answer_init(session->fuse))
		return ck_fail(error, EPROTO, "the kernel did not start the mount");
	raise_kernel_readahead(options->mount_point);
	options->ready(options->context);

	struct fuse_loop_config *config = fuse_loop_cfg_create();
	fuse_loop_cfg_set_max_threads(config, THREADS_MAX);
	int result = fuse_session_loop_mt(session->fuse, config);
	fuse_loop_cfg_destroy(config);
	/* Above 0, it is the signal that asked us to stop. */
	return result >= 0 || ck_fail(error, -result, "the connection to the kernel broke: %s",
				      g_strerror(-result));
}

static bool serve_and_drain(struct ck_session *session, GError **error)
{
	g_autoptr(ck_pool) threads = ck_pool_new(2);
	g_autoptr(ck_group) tasks = ck_group_new(threads, UINT_MAX);
	struct watchdog watchdog = {session, tasks, .lock = PTHREAD_MUTEX_INITIALIZER,
				    .woken = PTHREAD_COND_INITIALIZER};

	ck_group_run(tasks, watch, &watchdog);
	bool served = serve(session, error);
	fuse_session_unmount(session->fuse);
	/* A second signal now ends the wait for a store that is down. */
	fuse_remove_signal_handlers(session->fuse);
	bool drained = ck_edit_drain(session->view, served ? error : NULL);

	/* Whatever still uses the store is of no use to anybody now. */
	ck_store_set_offline(session->view->repo->data.store, true);
	pthread_mutex_lock(&watchdog.lock);
	watchdog.stopping = true;
	pthread_cond_signal(&watchdog.woken);
	pthread_mutex_unlock(&watchdog.lock);
	ck_group_wait(tasks, NULL);
	return served && (drained || ck_fail_within(error, "queued changes were lost: "));
}

bool ck_mount_run(ck_repo *repo, const struct ck_mount_options *options, GError **error)
{
	g_autoptr(ck_view) view = ck_view_new(repo, options, error);
	g_autoptr(GHashTable) listings = ck_listings_new();
	struct ck_session session = {
		.view = view,
		.started_at = ck_clock_wall(),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.listings = listings,
	};

	if (!view || !connect_to_kernel(&session, error))
		return false;
	session.readahead = ck_readahead_new(repo, ck_natural_number);
	ck_txn_start(repo->txn, ck_edit_rejected, view);

	bool succeeded = serve_and_drain(&session, error);
	ck_readahead_free(session.readahead);
	fuse_session_destroy(session.fuse);
	return succeeded;
}
