#include "core/util/clock.h"
#include "tools/values.h"

static void test_sizes(void)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} good[] = {
		{"0", 0},
		{"512", 512},
		{"4k", 4096},
		{"10G", UINT64_C(10) << 30},
		{"10GiB", UINT64_C(10) << 30},
		{" 10 gb ", UINT64_C(10) << 30},
		{"1.5M", 3 << 19},
		{"2Mi", 2 << 20},
		{"8MiB/s", 8 << 20},
		{"0.1", 1},
	};
	static const char *const bad[] = {"",	   "G",	  "-1",	   "1e3",   "0x10", "1,5G",
					  "1.2.3", "10X", "1G 2M", "9000P", "nan"};
	uint64_t bytes;

	for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
		g_assert_true(parse_size(good[i].text, &bytes, NULL));
		g_assert_cmpuint(bytes, ==, good[i].bytes);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		g_assert_false(parse_size(bad[i], &bytes, NULL));
}

static void test_durations(void)
{
	static const struct {
		const char *text;
		int64_t duration;
	} good[] = {
		{"0", 0},
		{"0s", 0},
		{"250ms", CK_SECOND / 4},
		{"1h30m", 90 * CK_MINUTE},
		{"1H 30MIN", 90 * CK_MINUTE},
		{"1.5h", 90 * CK_MINUTE},
		{"7 days", 7 * CK_DAY},
		{"2w", 14 * CK_DAY},
		{"1 Month", 31 * CK_DAY},
	};
	static const char *const bad[] = {"",	"7",	"d",	  "-1d",  "1h30",
					  "6M", "1y6m", "7 dais", "101y", "1:30"};
	int64_t duration;

	for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
		g_assert_true(parse_duration(good[i].text, &duration, NULL));
		g_assert_cmpint(duration, ==, good[i].duration);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
		g_assert_false(parse_duration(bad[i], &duration, NULL));
}

static void test_percentages(void)
{
	double share;

	g_assert_true(parse_percent("2.5%", &share, NULL));
	g_assert_cmpfloat_with_epsilon(share, 0.025, 1e-9);
	g_assert_true(parse_percent("100", &share, NULL));
	g_assert_cmpfloat(share, ==, 1);
	g_assert_false(parse_percent("0", &share, NULL));
	g_assert_false(parse_percent("101%", &share, NULL));
}

static void test_formats(void)
{
	g_assert_cmpstr(format_size(1023).text, ==, "1023 B");
	g_assert_cmpstr(format_size((1 << 20) - 1).text, ==, "1.0 MiB");
	g_assert_cmpstr(format_size(UINT64_MAX).text, ==, "16.0 EiB");
	g_assert_cmpstr(format_duration(90 * CK_SECOND).text, ==, "1 min 30 s");
	g_assert_cmpstr(format_timespec_utc((struct timespec){253402300800, 5}).text, ==,
			"10000-01-01T00:00:00.000000005Z");
	g_assert_cmpstr(format_timespec((struct timespec){INT64_MAX, 0}).text, ==,
			"@9223372036854775807");
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/values/sizes", test_sizes);
	g_test_add_func("/values/durations", test_durations);
	g_test_add_func("/values/percentages", test_percentages);
	g_test_add_func("/values/formats", test_formats);
	return g_test_run();
}
