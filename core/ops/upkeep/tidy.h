/* What has had its time: the trash, holds, retired packs and orphans. Clocks only say when. */
#pragma once
#include "core/ops/compact.h"

/* With dry_run, these only count. */
bool ck_tidy_trash(ck_repo *repo, const struct ck_compact_options *options,
		   struct ck_compact_report *report, GError **error);
bool ck_tidy_holds(ck_repo *repo, const struct ck_compact_options *options,
		   struct ck_compact_report *report, GError **error);
bool ck_tidy_retired(ck_repo *repo, const struct ck_compact_options *options,
		     struct ck_compact_report *report, GError **error);
bool ck_tidy_orphans(ck_repo *repo, const struct ck_compact_options *options,
		     struct ck_compact_report *report, GError **error);
