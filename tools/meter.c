#include "tools/meter.h"
#include "core/util/clock.h"
#include "core/util/scope.h"

#include <signal.h>
#include <sys/ioctl.h>

#define REDRAW_INTERVAL (250 * CK_MILLISECOND)

/* One for the process, like the signals and the terminal that it uses. */
static struct {
	struct ck_progress *_Atomic progress;
	atomic_int signal;
	const char *activity;
	int64_t started;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t stopped;
	bool drawing; /* under `lock` */
} meter = {.lock = PTHREAD_MUTEX_INITIALIZER, .stopped = PTHREAD_COND_INITIALIZER};

static void cancel(int number)
{
	meter.signal = number;
	meter.progress->cancelled = true;
}

static void catch_signals(struct cli *cli)
{
	struct sigaction action = {.sa_handler = cancel, .sa_flags = SA_RESETHAND};

	if (atomic_exchange(&meter.progress, &cli->progress))
		return;
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

static void draw(const struct ck_progress *progress)
{
	uint64_t bytes = progress->bytes, total = progress->total_bytes;
	double seconds = (double)(ck_clock_steady() - meter.started) / CK_SECOND;
	g_autoptr(GString) line = g_string_new(progress->cancelled ? "stopping" : meter.activity);
	struct winsize window = {0};

	g_string_append_printf(line, ": %s", format_size(bytes).text);
	if (total && total >= bytes)
		g_string_append_printf(line, " of %s (%d%%)", format_size(total).text,
				       (int)(100 * (double)bytes / (double)total));
	if (progress->files)
		g_string_append_printf(line, ", %s", format_count(progress->files, "file").text);
	g_string_append_printf(line, ", %s/s",
			       format_size((uint64_t)((double)bytes / seconds)).text);
	/* A line that wraps could not be drawn over. */
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	fprintf(stderr, "\r%.*s\033[K", (window.ws_col ?: 80) - 1, line->str);
}

static void *keep_drawing(void *progress)
{
	CK_LOCK(&meter.lock);

	while (meter.drawing)
		if (!ck_clock_wait(&meter.stopped, &meter.lock, REDRAW_INTERVAL))
			draw(progress);
	fputs("\r\033[K", stderr);
	return NULL;
}

void meter_start(struct cli *cli, const char *activity)
{
	struct ck_progress *progress = &cli->progress;

	progress->bytes = progress->total_bytes = progress->files = progress->total_files = 0;
	catch_signals(cli);
	meter.activity = activity;
	meter.started = ck_clock_steady();

	CK_LOCK(&meter.lock);
	meter.drawing = !cli->options.quiet && is_terminal(stderr) &&
			pthread_create(&meter.thread, NULL, keep_drawing, progress) == 0;
}

static bool ask_to_stop(void)
{
	CK_LOCK(&meter.lock);
	bool was_drawing = meter.drawing;

	meter.drawing = false;
	pthread_cond_signal(&meter.stopped);
	return was_drawing;
}

int64_t meter_stop(struct cli *cli)
{
	if (ask_to_stop())
		pthread_join(meter.thread, NULL);
	return ck_clock_steady() - meter.started;
}

bool meter_pause(struct cli *cli, int64_t duration)
{
	int64_t end = ck_clock_steady() + duration;

	catch_signals(cli);
	/* In steps, since any thread may be the one that takes the signal. */
	for (int64_t left = duration; left > 0 && !meter.signal; left = end - ck_clock_steady())
		ck_clock_sleep(MIN(left, REDRAW_INTERVAL));
	return !meter.signal;
}

int meter_signal(void)
{
	return meter.signal;
}
