/* What AWS's own tools would be told: the AWS_* variables, and the profiles in the shared files. */
#pragma once
#include "core/util/error.h"

/* A snapshot of both files. */
typedef struct ck_aws_config ck_aws_config;

/* Absent files count as empty. */
ck_aws_config *ck_aws_config_load(GError **error);
ck_aws_config *ck_aws_config_new(void);
/* Adds the profiles in a file's text, which beat earlier ones. Errors never quote the text. */
bool ck_aws_config_parse(ck_aws_config *config, const char *text, GError **error);
void ck_aws_config_free(ck_aws_config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_aws_config, ck_aws_config_free)

bool ck_aws_config_has_profile(const ck_aws_config *config, const char *profile);
/* NULL if it is not set. What is indented under "s3 =" has keys such as "s3.addressing_style". */
const char *ck_aws_config_get(const ck_aws_config *config, const char *profile, const char *key);
/* The variable if it is set, else the profile's key, else NULL. */
char *ck_aws_config_setting(const ck_aws_config *config, const char *profile, const char *variable,
			    const char *key);
/* "scheme://host[:port][/path]" for the service "s3" or "sts", or NULL if it is AWS's own. */
bool ck_aws_config_endpoint(const ck_aws_config *config, const char *profile, const char *service,
			    char **endpoint, GError **error);
/* The host that AWS itself runs a service on. */
char *ck_aws_host(const char *service, const char *region);
/* Regions become part of host names, and servers may propose them. */
bool ck_aws_region_is_valid(const char *region);
