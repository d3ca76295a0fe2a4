/* A store in a plain directory: one file per object, synced before it gets its name. */
#pragma once
#include "core/store/backend.h"

struct ck_backend *ck_directory_backend_new(const char *path);
