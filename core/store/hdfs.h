/* A store in HDFS, through WebHDFS or HttpFS. */
#pragma once
#include "core/store/backend.h"
#include "core/store/url.h"

struct ck_backend *ck_hdfs_backend_new(const ck_url *url, const struct ck_store_options *options,
				       GError **error);
