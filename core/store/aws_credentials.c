#include "core/store/aws_credentials.h"

#include "core/store/aws_config.h"
#include "core/store/aws_sources.h"
#include "core/store/text.h"
#include "core/util/clock.h"
#include "core/util/scope.h"

#define INSTANCE_METADATA "http://169.254.169.254"
#define LONGEST_CHAIN 8 /* of source profiles */
/* Keys are renewed this long before they expire, or half way if they are short-lived. */
#define MARGIN (5 * CK_MINUTE)

struct ck_aws_credentials {
	ck_http *http;
	char *profile, *region;
	bool only_profile, only_instance;
	pthread_mutex_t renewing; /* held while looking for keys; taken before `lock` */
	pthread_mutex_t lock;
	ck_aws_keys keys; /* lock */
	int64_t renew_at; /* lock */
};

/* One look at the environment and the files, either of which may have changed since the last. */
struct search {
	const ck_aws_credentials *credentials;
	const ck_aws_config *config;
	struct ck_aws_role role; /* the members that do not depend on the role */
};

ck_aws_credentials *ck_aws_credentials_new(ck_http *http, const struct ck_store_options *options,
					   const char *profile, const char *region)
{
	ck_aws_credentials *credentials = g_new(ck_aws_credentials, 1);

	*credentials = (ck_aws_credentials){
		.http = http,
		.profile = g_strdup(profile),
		.region = g_strdup(region),
		.only_profile = options->s3_profile != NULL,
		.only_instance = options->s3_instance_role,
		.renewing = PTHREAD_MUTEX_INITIALIZER,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return credentials;
}

void ck_aws_credentials_free(ck_aws_credentials *credentials)
{
	ck_aws_keys_clear(&credentials->keys);
	g_free(credentials->profile);
	g_free(credentials->region);
	g_free(credentials);
}

/* Each from_ function succeeds with empty keys if its source is not set up. */
static bool from_environment(ck_aws_keys *keys, GError **error)
{
	*keys = (ck_aws_keys){
		.id = ck_text_variable("AWS_ACCESS_KEY_ID"),
		.secret = ck_text_variable("AWS_SECRET_ACCESS_KEY"),
	};
	if (keys->id)
		keys->token = ck_text_variable("AWS_SESSION_TOKEN");
	return !keys->id == !keys->secret ||
	       ck_fail(error, EACCES,
		       "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
}

static bool from_web_identity(const struct search *search, ck_aws_keys *keys, GError **error)
{
	g_autofree char *file = ck_text_variable("AWS_WEB_IDENTITY_TOKEN_FILE");
	g_autofree char *arn = ck_text_variable("AWS_ROLE_ARN");
	g_autofree char *session_name = ck_text_variable("AWS_ROLE_SESSION_NAME");
	struct ck_aws_role role = search->role;

	if (!file)
		return true;
	if (!arn)
		return ck_fail(error, EACCES, "AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN");
	role.arn = arn;
	role.session_name = session_name;
	return ck_aws_keys_from_web_identity(&role, file, keys, error);
}

static bool from_container(const struct search *search, ck_aws_keys *keys, GError **error)
{
	g_autofree char *url = ck_aws_container_url();

	return !url || ck_aws_keys_from_container(search->role.http, url, keys, error);
}

static bool from_instance(const struct search *search, ck_aws_keys *keys, GError **error)
{
	g_autofree char *disabled = ck_text_variable("AWS_EC2_METADATA_DISABLED");
	g_autofree char *endpoint = ck_aws_config_setting(
		search->config, search->credentials->profile, "AWS_EC2_METADATA_SERVICE_ENDPOINT",
		"ec2_metadata_service_endpoint");
	/* An option beats the environment, but never unlocks the address that nobody named. */
	bool insisted = search->credentials->only_instance && endpoint;

	if (disabled && g_ascii_strcasecmp(disabled, "true") == 0 && !insisted)
		return ck_fail(error, EACCES,
			       "AWS_EC2_METADATA_DISABLED forbids the EC2 instance role");
	return ck_aws_keys_from_instance(search->role.http, endpoint ? endpoint : INSTANCE_METADATA,
					 keys, error);
}

static bool from_named_source(const struct search *search, const char *source, ck_aws_keys *keys,
			      GError **error)
{
	if (g_ascii_strcasecmp(source, "Environment") == 0)
		return from_environment(keys, error);
	if (g_ascii_strcasecmp(source, "EcsContainer") == 0)
		return from_container(search, keys, error);
	if (g_ascii_strcasecmp(source, "Ec2InstanceMetadata") == 0)
		return from_instance(search, keys, error);
	return ck_fail(
		error, EACCES,
		"credential_source must be Environment, EcsContainer or Ec2InstanceMetadata");
}

/* The keys that a profile has before it assumes any role. */
static bool from_profile_itself(const struct search *search, const char *profile, ck_aws_keys *keys,
				GError **error)
{
	const ck_aws_config *config = search->config;
	const char *process = ck_aws_config_get(config, profile, "credential_process");
	const char *source = ck_aws_config_get(config, profile, "credential_source");
	const char *id = ck_aws_config_get(config, profile, "aws_access_key_id");
	const char *secret = ck_aws_config_get(config, profile, "aws_secret_access_key");

	if (source)
		return from_named_source(search, source, keys, error);
	if (!id != !secret)
		return ck_fail(error, EACCES,
			       "it needs both aws_access_key_id and aws_secret_access_key");
	if (id)
		*keys = (ck_aws_keys){
			.id = g_strdup(id),
			.secret = g_strdup(secret),
			.token = g_strdup(ck_aws_config_get(config, profile, "aws_session_token")),
		};
	else if (process)
		return ck_aws_keys_from_process(process, keys, error);
	else if (ck_aws_config_get(config, profile, "sso_role_name"))
		return ck_fail(error, EACCES,
			       "for SSO, use another profile with 'credential_process = aws "
			       "configure export-credentials --profile %s'",
			       profile);
	return true;
}

static bool from_profile(const struct search *search, const char *profile, unsigned depth,
			 ck_aws_keys *keys, GError **error)
{
	const ck_aws_config *config = search->config;
	const char *web_token = ck_aws_config_get(config, profile, "web_identity_token_file");
	const char *parent = ck_aws_config_get(config, profile, "source_profile");
	struct ck_aws_role role = search->role;
	g_auto(ck_aws_keys) source = {0};

	role.arn = ck_aws_config_get(config, profile, "role_arn");
	role.session_name = ck_aws_config_get(config, profile, "role_session_name");
	role.external_id = ck_aws_config_get(config, profile, "external_id");
	role.duration = ck_aws_config_get(config, profile, "duration_seconds");
	if (!role.arn || (depth && ck_aws_config_get(config, profile, "aws_access_key_id")))
		return from_profile_itself(search, profile, keys, error);
	if (web_token)
		return ck_aws_keys_from_web_identity(&role, web_token, keys, error);
	if (depth == LONGEST_CHAIN)
		return ck_fail(error, EACCES, "its source_profile settings go round in circles");
	if (parent ? !from_profile(search, parent, depth + 1, &source, error)
		   : !from_profile_itself(search, profile, &source, error))
		return false;
	if (!source.id)
		return ck_fail(
			error, EACCES,
			"role_arn needs a source_profile or credential_source that has keys");
	return ck_aws_keys_from_role(&role, &source, keys, error);
}

static bool from_first_source(const struct search *search, ck_aws_keys *keys, GError **error)
{
	const ck_aws_credentials *credentials = search->credentials;

	if (credentials->only_instance)
		return from_instance(search, keys, error);
	if (!credentials->only_profile && (!from_environment(keys, error) ||
					   (!keys->id && !from_web_identity(search, keys, error))))
		return false;
	if (!keys->id && !from_profile(search, credentials->profile, 0, keys, error))
		return ck_fail_within(error, "AWS profile '%s': ", credentials->profile);
	if (!keys->id && !from_container(search, keys, error))
		return false;
	return keys->id ||
	       ck_fail(error, EACCES,
		       "no AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
		       "AWS_PROFILE, or on EC2 give --s3-instance-role");
}

static bool find_keys(const ck_aws_credentials *credentials, int64_t now, ck_aws_keys *keys,
		      GError **error)
{
	g_autoptr(ck_aws_config) config = ck_aws_config_load(error);
	g_autofree char *sts = NULL;

	if (!config || !ck_aws_config_endpoint(config, credentials->profile, "sts", &sts, error))
		return false;

	struct search search = {
		.credentials = credentials,
		.config = config,
		.role = {.http = credentials->http,
			 .endpoint = sts,
			 .region = credentials->region,
			 .now = now},
	};
	return from_first_source(&search, keys, error);
}

/* Called with `renewing` held. After a failure the old keys stay, and the next try is half way. */
static bool renew(ck_aws_credentials *credentials, int64_t now, GError **error)
{
	g_auto(ck_aws_keys) keys = {0};
	bool found = find_keys(credentials, now, &keys, error);

	CK_LOCK(&credentials->lock);
	if (found) {
		ck_aws_keys old = credentials->keys;

		credentials->keys = keys;
		keys = old;
	}

	int64_t expiry = credentials->keys.expiry;
	credentials->renew_at = expiry ? expiry - MIN(MARGIN, (expiry - now) / 2) : INT64_MAX;
	return found;
}

enum freshness {
	UNUSABLE,
	DUE,
	FRESH
};

static enum freshness copy_keys(ck_aws_credentials *credentials, int64_t now, ck_aws_keys *copy)
{
	const ck_aws_keys *keys = &credentials->keys;

	ck_aws_keys_clear(copy);

	CK_LOCK(&credentials->lock);
	*copy = (ck_aws_keys){g_strdup(keys->id), g_strdup(keys->secret), g_strdup(keys->token),
			      keys->expiry};
	if (!keys->id || (keys->expiry && now >= keys->expiry))
		return UNUSABLE;
	return now >= credentials->renew_at ? DUE : FRESH;
}

bool ck_aws_credentials_get(ck_aws_credentials *credentials, int64_t now, ck_aws_keys *keys,
			    GError **error)
{
	enum freshness freshness = copy_keys(credentials, now, keys);
	g_autoptr(GError) failure = NULL;

	/* While the old keys last, one thread renews them and the others do not wait for it. */
	if (freshness == FRESH ||
	    (freshness == DUE && pthread_mutex_trylock(&credentials->renewing) != 0))
		return true;
	if (freshness == UNUSABLE)
		pthread_mutex_lock(&credentials->renewing);
	if (copy_keys(credentials, now, keys) != FRESH)
		renew(credentials, now, &failure);
	pthread_mutex_unlock(&credentials->renewing);

	if (copy_keys(credentials, now, keys) != UNUSABLE || !failure)
		return true;
	/* A source that has worked before is waited for, like a store that is down. */
	if (keys->id)
		failure->code = EAGAIN;
	return ck_fail_with(error, failure);
}

static bool differ(ck_aws_credentials *credentials, const ck_aws_keys *other)
{
	const ck_aws_keys *keys = &credentials->keys;

	CK_LOCK(&credentials->lock);
	return g_strcmp0(keys->id, other->id) || g_strcmp0(keys->secret, other->secret) ||
	       g_strcmp0(keys->token, other->token);
}

bool ck_aws_credentials_replace(ck_aws_credentials *credentials, int64_t now,
				const ck_aws_keys *refused)
{
	CK_LOCK(&credentials->renewing);
	return differ(credentials, refused) ||
	       (renew(credentials, now, NULL) && differ(credentials, refused));
}
