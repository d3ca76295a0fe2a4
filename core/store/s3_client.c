#include "core/store/s3_client.h"

#include "core/store/aws_config.h"
#include "core/store/aws_credentials.h"
#include "core/store/s3_reply.h"
#include "core/store/text.h"
#include "core/util/clock.h"
#include "core/util/io.h"
#include "core/util/scope.h"

#include <curl/curl.h>
#include <stdatomic.h>

/* The region, the clock and the keys can each be wrong once. */
#define MOST_CORRECTIONS 3
#define TOLERATED_SKEW CK_MINUTE
/* Above this, a body is not hashed for the signature: its checksum is signed instead. */
#define SIGNED_BODY_LIMIT (64 * CK_KIB)

struct ck_s3_client {
	ck_http *http;
	ck_aws_credentials *credentials;
	char *bucket, *endpoint;
	bool bucket_in_host;
	_Atomic int64_t skew; /* the server's clock minus ours */
	pthread_mutex_t lock;
	char *region; /* lock */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_s3_client, ck_s3_client_free)

static bool choose_addressing(ck_s3_client *client, const char *style, GError **error)
{
	const char *bucket = client->bucket;

	/* AWS's certificates cover one label. Other servers seldom have a name for each bucket. */
	if (!style || g_ascii_strcasecmp(style, "auto") == 0)
		client->bucket_in_host = !client->endpoint &&
					 !bucket[strspn(bucket, G_CSET_a_2_z G_CSET_DIGITS "-")];
	else if (g_ascii_strcasecmp(style, "virtual") == 0)
		client->bucket_in_host = true;
	else if (g_ascii_strcasecmp(style, "path") != 0)
		return ck_fail(error, EINVAL,
			       "S3 addressing must be auto, path or virtual, not '%s'", style);
	return true;
}

static bool choose_region(ck_s3_client *client, const ck_aws_config *config, const char *profile,
			  GError **error)
{
	client->region = ck_text_variable("AWS_REGION");
	if (!client->region)
		client->region =
			ck_aws_config_setting(config, profile, "AWS_DEFAULT_REGION", "region");
	if (!client->region)
		client->region = g_strdup("us-east-1");
	return ck_aws_region_is_valid(client->region) ||
	       ck_fail(error, EINVAL, "the AWS region must be a name such as eu-west-1");
}

static bool configure(ck_s3_client *client, const struct ck_store_options *options, GError **error)
{
	g_autofree char *named = options->s3_profile ? g_strdup(options->s3_profile)
						     : ck_text_variable("AWS_PROFILE");
	const char *profile = named ? named : "default";
	g_autoptr(ck_aws_config) config = ck_aws_config_load(error);

	if (!config)
		return false;
	if (!g_str_equal(profile, "default") && !ck_aws_config_has_profile(config, profile))
		return ck_fail(error, EINVAL,
			       "AWS's config and credentials files have no profile '%s'", profile);

	const char *style = options->s3_addressing
				    ? options->s3_addressing
				    : ck_aws_config_get(config, profile, "s3.addressing_style");
	if (!ck_aws_config_endpoint(config, profile, "s3", &client->endpoint, error) ||
	    !choose_addressing(client, style, error) ||
	    !choose_region(client, config, profile, error))
		return false;

	g_autofree char *ca_bundle =
		ck_aws_config_setting(config, profile, "AWS_CA_BUNDLE", "ca_bundle");
	struct ck_store_options transport = *options;
	if (!transport.ca_bundle)
		transport.ca_bundle = ca_bundle;
	client->http = ck_http_new(&transport);
	client->credentials =
		ck_aws_credentials_new(client->http, options, profile, client->region);
	return true;
}

ck_s3_client *ck_s3_client_new(const char *bucket, const struct ck_store_options *options,
			       GError **error)
{
	g_autoptr(ck_s3_client) client = g_new(ck_s3_client, 1);

	*client = (ck_s3_client){.bucket = g_strdup(bucket), .lock = PTHREAD_MUTEX_INITIALIZER};
	return configure(client, options, error) ? g_steal_pointer(&client) : NULL;
}

void ck_s3_client_free(ck_s3_client *client)
{
	g_clear_pointer(&client->credentials, ck_aws_credentials_free);
	g_clear_pointer(&client->http, ck_http_free);
	g_free(client->bucket);
	g_free(client->endpoint);
	g_free(client->region);
	g_free(client);
}

const char *ck_s3_client_endpoint(const ck_s3_client *client)
{
	return client->endpoint;
}

static char *make_url(const ck_s3_client *client, const char *region,
		      const struct ck_s3_request *request)
{
	g_autofree char *host = ck_aws_host("s3", region);
	GString *url = g_string_new(client->endpoint);

	if (!client->endpoint)
		g_string_printf(url, "https://%s", host);
	if (client->bucket_in_host) {
		gssize at = strstr(url->str, "://") + 3 - url->str;

		g_string_insert(g_string_insert_c(url, at, '.'), at, client->bucket);
	} else {
		g_string_append_printf(url, "/%s", client->bucket);
	}
	if (client->bucket_in_host || *request->key)
		g_string_append_uri_escaped(g_string_append_c(url, '/'), request->key, "/", false);
	if (request->query)
		g_string_append_printf(url, "?%s", request->query);
	return g_string_free(url, false);
}

/* What one request assumed, any of which the server may object to. */
typedef struct {
	char *region;
	int64_t skew;
	ck_aws_keys keys;
} assumptions;

static void clear_assumptions(assumptions *assumed)
{
	g_free(assumed->region);
	ck_aws_keys_clear(&assumed->keys);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(assumptions, clear_assumptions)

static bool assume(ck_s3_client *client, assumptions *assumed, GError **error)
{
	pthread_mutex_lock(&client->lock);
	assumed->region = g_strdup(client->region);
	pthread_mutex_unlock(&client->lock);
	assumed->skew = client->skew;
	return ck_aws_credentials_get(client->credentials, ck_clock_wall() + assumed->skew,
				      &assumed->keys, error);
}

static bool send_signed(ck_s3_client *client, const struct ck_s3_request *request,
			const assumptions *assumed, ck_http_reply *reply, GError **error)
{
	g_autofree char *url = make_url(client, assumed->region, request);
	g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
	struct ck_sigv4_request signing = {
		.method = request->method,
		.url = url,
		.region = assumed->region,
		.service = "s3",
		.body = request->body,
		.body_unsigned =
			request->body && g_bytes_get_size(request->body) > SIGNED_BODY_LIMIT,
		.time = ck_clock_wall() + assumed->skew,
	};
	struct ck_http_request sending = {
		.method = request->method,
		.url = url,
		.headers = headers,
		.body = request->body,
		.limit = request->limit,
	};

	for (unsigned i = 0; request->headers && i < request->headers->len; i++)
		g_ptr_array_add(headers, g_strdup(request->headers->pdata[i]));
	ck_sigv4_sign(&signing, &assumed->keys, headers);
	return ck_http_send(client->http, &sending, reply, error);
}

static bool correct_region(ck_s3_client *client, const assumptions *assumed,
			   const ck_http_reply *reply)
{
	g_autofree char *region = ck_s3_proposed_region(reply);

	if (!region || g_str_equal(region, assumed->region))
		return false;

	CK_LOCK(&client->lock);
	g_free(client->region);
	client->region = g_steal_pointer(&region);
	return true;
}

static bool correct_clock(ck_s3_client *client, const assumptions *assumed,
			  const ck_http_reply *reply)
{
	time_t seconds =
		reply->status == 403 ? curl_getdate(ck_http_header(reply, "date"), NULL) : -1;

	if (seconds < 0 || seconds > INT64_MAX / CK_SECOND / 2)
		return false;

	int64_t skew = seconds * CK_SECOND - ck_clock_wall();
	if (ABS(skew - assumed->skew) < TOLERATED_SKEW)
		return false;
	client->skew = skew;
	return true;
}

static bool correct(ck_s3_client *client, const assumptions *assumed, const ck_http_reply *reply)
{
	return correct_region(client, assumed, reply) || correct_clock(client, assumed, reply) ||
	       (ck_s3_refuses_keys(reply) &&
		ck_aws_credentials_replace(client->credentials, ck_clock_wall() + assumed->skew,
					   &assumed->keys));
}

/* A refused request had no effect, so sending it again leaves no doubt about the outcome. */
bool ck_s3_client_send(ck_s3_client *client, const struct ck_s3_request *request,
		       ck_http_reply *reply, GError **error)
{
	bool resent = false;

	for (unsigned corrections = 0;; corrections++) {
		g_auto(assumptions) assumed = {0};

		if (!assume(client, &assumed, error) ||
		    !send_signed(client, request, &assumed, reply, error))
			return false;
		reply->resent = resent = resent || reply->resent;
		if (corrections == MOST_CORRECTIONS || !correct(client, &assumed, reply))
			return true;
	}
}
