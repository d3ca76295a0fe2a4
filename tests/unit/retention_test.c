#include "core/ops/retention.h"
#include "core/util/clock.h"

#define NEW_YEAR_2026 (1767225600 * CK_SECOND) /* a Thursday */
#define COUNT 400

struct history {
	struct ck_checkpoint checkpoints[COUNT];
	ck_entry entries[COUNT];
	GPtrArray *list;
};

static void set_zone(const char *zone)
{
	g_setenv("TZ", zone, true);
	tzset();
}

/* Two a day, at 08:00 and 20:00 UTC; the newest is on the evening of 19 July. */
static void set_up(struct history *history, const void *unused)
{
	set_zone("UTC0");
	history->list = g_ptr_array_new();
	for (int i = 0; i < COUNT; i++) {
		history->entries[i].directory.seal = (struct ck_seal){
			.state = CK_SEALED, .time = NEW_YEAR_2026 + (8 + 12 * i) * CK_HOUR};
		history->checkpoints[i] = (struct ck_checkpoint){"job/chk", &history->entries[i]};
		g_ptr_array_add(history->list, &history->checkpoints[i]);
	}
}

static void tear_down(struct history *history, const void *unused)
{
	g_ptr_array_unref(history->list);
}

static void assert_keeps(struct history *history, struct ck_policy policy, const char *expected)
{
	g_autofree const char **rules = ck_policy_apply(&policy, history->list);
	g_autoptr(GString) kept = g_string_new(NULL);

	for (int i = COUNT - 1; i >= 0; i--)
		if (rules[i])
			g_string_append_printf(kept, "%d:%s ", i, rules[i]);
	g_assert_cmpstr(g_strchomp(kept->str), ==, expected);
}

static void test_rules(struct history *history, const void *unused)
{
	assert_keeps(history, (struct ck_policy){.last = 2}, "399:last 398:last");
	assert_keeps(history, (struct ck_policy){.within = CK_DAY},
		     "399:within 398:within 397:within");
	assert_keeps(history, (struct ck_policy){.periods[CK_HOURLY] = 2}, "399:hourly 398:hourly");
	assert_keeps(history, (struct ck_policy){.periods[CK_WEEKLY] = 2}, "399:weekly 385:weekly");
	assert_keeps(history, (struct ck_policy){.periods[CK_YEARLY] = 9}, "399:yearly");
	assert_keeps(history,
		     (struct ck_policy){.last = 2, .periods = {[CK_DAILY] = 3, [CK_MONTHLY] = 2}},
		     "399:last 398:last 397:daily 395:daily 361:monthly");
}

static void test_local_days(struct history *history, const void *unused)
{
	set_zone("JST-9");
	assert_keeps(history, (struct ck_policy){.periods[CK_DAILY] = 3},
		     "399:daily 398:daily 396:daily");
}

static void test_exemptions(struct history *history, const void *unused)
{
	history->entries[399].directory.seal.state = CK_PARTIAL;
	history->entries[398].directory.seal.by_flink = true;
	history->entries[7].directory.seal.pinned = true;
	history->checkpoints[2].path = history->checkpoints[3].path = "job/idle/chk";
	assert_keeps(history, (struct ck_policy){.within = CK_HOUR},
		     "399:partial 398:flink 397:within 7:pinned 3:within");
}

static void test_newest_always_stays(struct history *history, const void *unused)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 200; round++) {
		struct ck_policy policy = {0};
		unsigned count = g_rand_int_range(random, 1, 50), kept = 0;

		policy.periods[g_rand_int_range(random, 0, CK_PERIODS)] = count;
		g_autofree const char **rules = ck_policy_apply(&policy, history->list);
		for (int i = 0; i < COUNT; i++)
			kept += rules[i] != NULL;
		g_assert_nonnull(rules[COUNT - 1]);
		g_assert_cmpuint(kept, <=, count);
	}
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add("/retention/rules", struct history, NULL, set_up, test_rules, tear_down);
	g_test_add("/retention/local-days", struct history, NULL, set_up, test_local_days,
		   tear_down);
	g_test_add("/retention/exemptions", struct history, NULL, set_up, test_exemptions,
		   tear_down);
	g_test_add("/retention/newest-stays", struct history, NULL, set_up,
		   test_newest_always_stays, tear_down);
	return g_test_run();
}
