#include "tools/page.h"
#include "core/util/clock.h"
#include "tools/checkpoints.h"
#include "tools/output.h"
#include "tools/values.h"

#include <math.h>

/* Past this many, a column of a chart stands for several checkpoints. */
#define MOST_COLUMNS 150

static const char style[] =
	":root{color-scheme:light dark;--line:#8884;--dim:light-dark(#59636e,#9ba3ad)}"
	"body{font:15px/1.45 system-ui,sans-serif;max-width:68rem;margin:2rem auto;padding:0 1rem}"
	"h1{font-size:1.5rem;margin:0}h2{font-size:1.1rem;margin:2.2rem 0 .5rem}"
	"h1,p,.name,.ends{overflow-wrap:anywhere}p{margin:.3rem 0;color:var(--dim)}"
	"dl{display:flex;flex-wrap:wrap;gap:.8rem 2.5rem;margin:1rem 0}"
	"dt{color:var(--dim)}dd{margin:0;font-size:1.25rem;font-weight:600}"
	"i{display:inline-block;width:.75em;height:.75em;margin-right:.4em;border-radius:2px}"
	".full{background:#a3c2e6}.uploaded,.live{background:#2166c0}.duration{background:#2a9d8f}"
	".trash{background:#e9a23b}.dead{background:#d1495b}.held{background:#8e6bbf}"
	".retired{background:#9aa0a6}.space{display:flex;height:1.3rem;background:var(--line)}"
	".chart{display:grid;grid-template-columns:5.5rem 1fr;margin-top:1.2rem;font-size:.85rem}"
	".scale,.ends{display:flex;justify-content:space-between;color:var(--dim)}"
	".scale{flex-direction:column;text-align:right;margin:-.7em .5rem -.7em 0}"
	".ends{grid-column:2;gap:2rem;margin-top:.3rem}"
	".plot{display:flex;height:11rem;border-bottom:1px solid var(--line);"
	"background:linear-gradient(var(--line) 1px,#0000 0) 0 0/100% 50%}"
	".plot div{flex:1;position:relative}.plot div:hover{background:var(--line)}"
	".plot b{position:absolute;bottom:0;left:0;right:0;margin:auto;width:75%;max-width:4rem;"
	"min-height:1px}.plot .uploaded{width:45%;max-width:2.4rem}"
	".rows{overflow-x:auto}table{border-collapse:collapse;width:100%;"
	"font-variant-numeric:tabular-nums}"
	"th,td{padding:.25rem .6rem;text-align:right;white-space:nowrap;"
	"border-bottom:1px solid var(--line)}th:first-child,td:first-child{text-align:left}"
	".name{white-space:pre-wrap;min-width:10rem}";

enum measure {
	FULL,
	UPLOADED,
	DURATION
};

struct chart {
	const char *title;
	enum measure first, last; /* later ones are drawn in front */
	struct label (*format)(uint64_t value);
	double step; /* between the units of the scale */
};

static const struct {
	const char *class, *name;
} measures[] = {
	[FULL] = {"full", "Full size"},
	[UPLOADED] = {"uploaded", "Uploaded"},
	[DURATION] = {"duration", "Duration"},
};

/* Every argument is escaped, so no name can become markup. */
G_GNUC_PRINTF(2, 3) static void emit(GString *html, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_markup_vprintf_escaped(format, arguments);
	va_end(arguments);
	g_string_append(html, text);
}

static const struct ck_seal *seal_at(const struct page *page, size_t index)
{
	return &((struct ck_checkpoint *)page->checkpoints->pdata[index])->entry->directory.seal;
}

static char *name_at(const struct page *page, size_t index)
{
	return printable(((struct ck_checkpoint *)page->checkpoints->pdata[index])->path);
}

static uint64_t value_of(const struct ck_seal *seal, enum measure measure)
{
	if (measure == DURATION)
		return MAX(seal->duration, 0);
	return measure == FULL ? seal->bytes : seal->uploaded;
}

static uint64_t peak(const struct page *page, enum measure measure, size_t start, size_t end)
{
	uint64_t most = 0;

	for (size_t i = start; i < end; i++)
		most = MAX(most, value_of(seal_at(page, i), measure));
	return most;
}

static struct label format_elapsed(uint64_t nanoseconds)
{
	return format_duration((int64_t)MIN(nanoseconds, INT64_MAX));
}

static void emit_figure(GString *html, const char *name, struct label value)
{
	emit(html, "<div><dt>%s</dt><dd>%s</dd></div>", name, value.text);
}

static void emit_overview(GString *html, const struct page *page)
{
	size_t count = page->checkpoints->len;
	uint64_t full = 0, uploaded = 0;

	for (size_t i = 0; i < count; i++) {
		full += seal_at(page, i)->bytes;
		uploaded += seal_at(page, i)->uploaded;
	}
	emit(html, "<dl>");
	emit_figure(html, "Checkpoints", format_number(count));
	emit_figure(html, "Newest", format_time(seal_at(page, count - 1)->time));
	emit_figure(html, "Full size of all", format_size(full));
	emit_figure(html, "Uploaded for all", format_size(uploaded));
	emit(html, "</dl>\n");
}

/* To one significant digit of its unit, so that the top of a scale is round. */
static double round_up(uint64_t value, double step)
{
	double unit = pow(step, floor(log((double)MAX(value, 1)) / log(step)));

	unit *= pow(10, floor(log10((double)MAX(value, 1) / unit)));
	return ceil((double)MAX(value, 1) / unit) * unit;
}

static void emit_column(GString *html, const struct page *page, const struct chart *chart,
			size_t start, size_t end, double top)
{
	g_autofree char *name = name_at(page, start);

	emit(html, "<div title=\"%s", name);
	if (end - start > 1)
		emit(html, " and the next %zu, at most", end - start - 1);
	for (enum measure m = chart->first; m <= chart->last; m++)
		emit(html, "\n%s: %s", measures[m].name,
		     chart->format(peak(page, m, start, end)).text);
	emit(html, "\">");
	for (enum measure m = chart->first; m <= chart->last; m++)
		emit(html, "<b class=\"%s\" style=\"height:%.1f%%\"></b>", measures[m].class,
		     100 * (double)peak(page, m, start, end) / top);
	emit(html, "</div>\n");
}

static void emit_end(GString *html, const struct page *page, size_t index)
{
	g_autofree char *name = name_at(page, index);

	emit(html, "<span>%s, %s</span>", format_time(seal_at(page, index)->time).text, name);
}

static void emit_chart(GString *html, const struct page *page, const struct chart *chart)
{
	size_t count = page->checkpoints->len, stride = (count + MOST_COLUMNS - 1) / MOST_COLUMNS;
	uint64_t most = MAX(peak(page, chart->first, 0, count), peak(page, chart->last, 0, count));
	double top = MIN(round_up(most, chart->step), 0x1p63);

	emit(html, "<h2>%s</h2><p>", chart->title);
	for (enum measure m = chart->first; chart->first != chart->last && m <= chart->last; m++)
		emit(html, "<i class=\"%s\"></i>%s &emsp;", measures[m].class, measures[m].name);
	if (stride > 1)
		emit(html, "Each column is the largest of %zu checkpoints.", stride);
	emit(html,
	     "</p><div class=\"chart\"><div class=\"scale\"><span>%s</span><span>%s</span>"
	     "<span>0</span></div><div class=\"plot\" role=\"img\" aria-label=\"%s\">\n",
	     chart->format((uint64_t)top).text, chart->format((uint64_t)top / 2).text,
	     chart->title);
	for (size_t start = 0; start < count; start += stride)
		emit_column(html, page, chart, start, MIN(start + stride, count), top);
	emit(html, "</div><div class=\"ends\">");
	emit_end(html, page, 0);
	emit_end(html, page, count - 1);
	emit(html, "</div></div>\n");
}

static void emit_space(GString *html, const struct ck_space *space)
{
	const struct {
		const char *class, *name;
		uint64_t bytes;
	} parts[] = {
		{"live", "Live", space->live},
		{"trash", "Trash", space->trash},
		{"dead", "Dead, awaiting compaction", space->dead},
		{"held", "Unfinished writes", space->held},
		{"retired", "Retired, awaiting deletion", space->retired},
	};

	emit(html, "<h2>Space in the whole repository</h2><div class=\"space\">");
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		emit(html, "<span class=\"%s\" style=\"flex:%s\"></span>", parts[i].class,
		     format_number(parts[i].bytes).text);
	emit(html, "</div><dl>");
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		emit(html, "<div><dt><i class=\"%s\"></i>%s</dt><dd>%s</dd></div>", parts[i].class,
		     parts[i].name, format_size(parts[i].bytes).text);
	emit(html, "</dl>\n");
}

static void emit_plans(GString *html, GArray *plans)
{
	size_t pending = 0;

	emit(html, "<h2>Pending compactions</h2>");
	for (size_t i = 0; i < plans->len; i++) {
		const struct ck_plan_status *plan = &g_array_index(plans, struct ck_plan_status, i);

		if (plan->finished_at)
			continue;
		pending++;
		emit(html, "<p>Plan %s of %s rewrites %s (%s) to gain %s; %s of %s done.</p>\n",
		     format_number(plan->id).text, format_time(plan->scheduled_at).text,
		     format_count(plan->packs, "pack").text, format_size(plan->bytes).text,
		     format_size(plan->gain).text, format_number(plan->groups_done).text,
		     format_count(plan->groups, "group").text);
	}
	if (!pending)
		emit(html, "<p>None.</p>\n");
}

static void emit_table(GString *html, const struct page *page)
{
	emit(html,
	     "<h2>Checkpoints, newest first</h2><div class=\"rows\"><table><thead><tr><th>Name"
	     "<th>State<th>Sealed<th>Duration<th>Files<th>Full size<th>Uploaded<tbody>\n");
	for (size_t i = page->checkpoints->len; i-- > 0;) {
		const struct ck_seal *seal = seal_at(page, i);
		g_autofree char *name = name_at(page, i);

		emit(html, "<tr><td class=\"name\">%s<td>%s<td>%s<td>%s<td>%s<td>%s<td>%s</tr>\n",
		     name, checkpoint_state(seal), format_time(seal->time).text,
		     format_duration(seal->duration).text, format_number(seal->files).text,
		     format_size(seal->bytes).text, format_size(seal->uploaded).text);
	}
	emit(html, "</table></div>\n");
}

static void emit_head(GString *html, const struct page *page)
{
	g_autofree char *location = printable(page->location);
	g_autofree char *directory = printable(page->directory);
	const char *of = *directory ? " of " : "";
	time_t seconds = page->time / CK_SECOND;
	struct tm parts;

	emit(html,
	     "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">"
	     "<meta http-equiv=\"Content-Security-Policy\" "
	     "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
	     "<meta name=\"viewport\" content=\"width=device-width\">"
	     "<title>Checkpoints%s%s</title>\n",
	     of, directory);
	g_string_append_printf(html, "<style>%s</style>\n", style);
	emit(html, "<h1>Checkpoints%s%s</h1><p>%s, as of %s %s</p>\n", of, directory, location,
	     format_time(page->time).text, localtime_r(&seconds, &parts)->tm_zone);
}

char *page_render(const struct page *page)
{
	GString *html = g_string_new(NULL);

	emit_head(html, page);
	if (page->checkpoints->len) {
		emit_overview(html, page);
		emit_chart(html, page, &(struct chart){"Size", FULL, UPLOADED, format_size, 1024});
		emit_chart(html, page,
			   &(struct chart){"Duration", DURATION, DURATION, format_elapsed, 1000});
	} else {
		emit(html, "<p>There are no checkpoints.</p>\n");
	}
	emit_space(html, &page->space);
	emit_plans(html, page->plans);
	if (page->checkpoints->len)
		emit_table(html, page);
	emit(html, "</html>\n");
	return g_string_free(html, false);
}
