/* How a checkpoint is described, by every command that shows one. */
#pragma once
#include "core/ops/history.h"

#include <jansson.h>

/* "sealed", "pinned" or "partial". */
const char *checkpoint_state(const struct ck_seal *seal);
json_t *checkpoint_json(const struct ck_checkpoint *checkpoint);
