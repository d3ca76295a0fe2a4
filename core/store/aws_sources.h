/* The services and programs that hand out temporary AWS keys. Each call asks once. */
#pragma once
#include "core/store/http.h"
#include "core/store/sigv4.h"

struct ck_aws_role {
	ck_http *http;
	const char *endpoint, *region; /* of STS; a NULL endpoint is AWS's own */
	const char *arn;
	const char *session_name, *external_id, *duration; /* each may be NULL */
	int64_t now;					   /* by AWS's clock */
};

bool ck_aws_keys_from_process(const char *command, ck_aws_keys *keys, GError **error);
bool ck_aws_keys_from_web_identity(const struct ck_aws_role *role, const char *token_file,
				   ck_aws_keys *keys, GError **error);
bool ck_aws_keys_from_role(const struct ck_aws_role *role, const ck_aws_keys *source,
			   ck_aws_keys *keys, GError **error);
/* The address that ECS or EKS has given this container, or NULL. */
char *ck_aws_container_url(void);
bool ck_aws_keys_from_container(ck_http *http, const char *url, ck_aws_keys *keys, GError **error);
/* Speaks IMDSv2 only. */
bool ck_aws_keys_from_instance(ck_http *http, const char *endpoint, ck_aws_keys *keys,
			       GError **error);

/* What a process, a container's agent or an instance answers. */
bool ck_aws_keys_from_json(GBytes *bytes, ck_aws_keys *keys, GError **error);
/* What STS answers to `action`. */
bool ck_aws_keys_from_xml(GBytes *bytes, const char *action, ck_aws_keys *keys, GError **error);
