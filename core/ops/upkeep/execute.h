/* Carrying out a plan. It can be killed at any point, and run again or twice at once. */
#pragma once
#include "core/ops/compact.h"
#include "core/ops/upkeep/survey.h"

bool ck_plan_execute(ck_repo *repo, ck_survey *survey, const struct ck_plan *plan,
		     const struct ck_compact_options *options, struct ck_compact_report *report,
		     GError **error);
