#include "core/ops/retention.h"
#include "core/util/clock.h"

#include <time.h>

static const struct {
	const char *rule;
	const char *format; /* for strftime: the same text for every time in one period */
} periods[CK_PERIODS] = {
	[CK_HOURLY] = {"hourly", "%F %H%z"}, [CK_DAILY] = {"daily", "%F"},
	[CK_WEEKLY] = {"weekly", "%G %V"},   [CK_MONTHLY] = {"monthly", "%Y %m"},
	[CK_YEARLY] = {"yearly", "%Y"},
};

/* How far a policy has got in one directory, going back in time. */
struct tally {
	int64_t newest;
	unsigned seen;
	unsigned periods_seen[CK_PERIODS];
	char period[CK_PERIODS][32];
};

bool ck_policy_is_empty(const struct ck_policy *policy)
{
	for (size_t i = 0; i < CK_PERIODS; i++)
		if (policy->periods[i])
			return false;
	return !policy->last && !policy->within;
}

static bool enters_period(struct tally *tally, enum ck_period kind, int64_t time)
{
	time_t seconds = time / CK_SECOND;
	char period[sizeof(tally->period[0])];
	struct tm parts;

	strftime(period, sizeof(period), periods[kind].format, localtime_r(&seconds, &parts));
	if (g_str_equal(period, tally->period[kind]))
		return false;
	g_strlcpy(tally->period[kind], period, sizeof(period));
	return true;
}

/* Every rule sees every checkpoint, so that one rule's choices never shift another's. */
static const char *judge(const struct ck_policy *policy, struct tally *tally, int64_t time)
{
	const char *rule = NULL;

	if (!tally->seen)
		tally->newest = time;
	if (tally->seen++ < policy->last)
		rule = "last";
	else if (policy->within && time >= tally->newest - policy->within)
		rule = "within";
	for (size_t i = 0; i < CK_PERIODS; i++) {
		if (tally->periods_seen[i] < policy->periods[i] && enters_period(tally, i, time)) {
			tally->periods_seen[i]++;
			rule = rule ?: periods[i].rule;
		}
	}
	return rule;
}

static struct tally *tally_of(GHashTable *tallies, const char *path)
{
	g_autofree char *directory = g_path_get_dirname(path);
	struct tally *tally = g_hash_table_lookup(tallies, directory);

	if (!tally) {
		tally = g_new0(struct tally, 1);
		g_hash_table_insert(tallies, g_steal_pointer(&directory), tally);
	}
	return tally;
}

const char **ck_policy_apply(const struct ck_policy *policy, GPtrArray *checkpoints)
{
	g_autoptr(GHashTable) tallies =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	const char **rules = g_new0(const char *, checkpoints->len);

	g_assert(!ck_policy_is_empty(policy));
	for (size_t i = checkpoints->len; i-- > 0;) {
		const struct ck_checkpoint *checkpoint = checkpoints->pdata[i];
		const struct ck_seal *seal = &checkpoint->entry->directory.seal;

		if (seal->state == CK_PARTIAL)
			rules[i] = "partial";
		else if (seal->by_flink)
			rules[i] = "flink";
		else
			rules[i] = judge(policy, tally_of(tallies, checkpoint->path), seal->time);
		if (seal->pinned)
			rules[i] = "pinned";
	}
	return rules;
}
