#include "core/store/aws_sources.h"

#include "core/store/aws_config.h"
#include "core/store/text.h"
#include "core/store/xml.h"
#include "core/util/clock.h"

#include <arpa/inet.h>

#define CONTAINER_AGENT "169.254.170.2"
#define INSTANCE_ROLES "/latest/meta-data/iam/security-credentials/"

static bool set_keys(ck_aws_keys *keys, const char *id, const char *secret, const char *token,
		     const char *expiry, GError **error)
{
	g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
	g_autoptr(GDateTime) time = expiry ? g_date_time_new_from_iso8601(expiry, utc) : NULL;

	*keys = (ck_aws_keys){
		.id = ck_text_trim(id),
		.secret = ck_text_trim(secret),
		.token = ck_text_trim(token),
		.expiry = time ? CLAMP(g_date_time_to_unix(time), 1, INT64_MAX / CK_SECOND / 2) *
					  CK_SECOND
			       : 0,
	};
	if (!keys->id || !keys->secret)
		return ck_fail(error, EACCES, "the answer lacks AccessKeyId or SecretAccessKey");
	return time || !expiry || ck_fail(error, EACCES, "Expiration is not an ISO 8601 time");
}

bool ck_aws_keys_from_json(GBytes *bytes, ck_aws_keys *keys, GError **error)
{
	g_autoptr(json_t) json = ck_text_parse_json(bytes);
	const char *token = ck_text_member(json, "SessionToken");

	if (!json)
		return ck_fail(error, EACCES, "the answer is not JSON");
	return set_keys(keys, ck_text_member(json, "AccessKeyId"),
			ck_text_member(json, "SecretAccessKey"),
			token ? token : ck_text_member(json, "Token"),
			ck_text_member(json, "Expiration"), error);
}

bool ck_aws_keys_from_xml(GBytes *bytes, const char *action, ck_aws_keys *keys, GError **error)
{
	g_autofree char *root = g_strconcat(action, "Response", NULL);
	g_autofree char *result = g_strconcat(action, "Result", NULL);
	g_autoptr(ck_xml) xml = ck_xml_parse(bytes, root);
	const ck_xml *found = ck_xml_child(ck_xml_child(xml, result), "Credentials");

	if (!found)
		return ck_fail(error, EAGAIN, "the answer is garbled");
	return set_keys(keys, ck_xml_text(found, "AccessKeyId"),
			ck_xml_text(found, "SecretAccessKey"), ck_xml_text(found, "SessionToken"),
			ck_xml_text(found, "Expiration"), error);
}

bool ck_aws_keys_from_process(const char *command, ck_aws_keys *keys, GError **error)
{
	g_autoptr(GError) failure = NULL;
	g_auto(GStrv) environment = ck_text_child_environment();
	g_auto(GStrv) words = NULL;
	g_autofree char *output = NULL;
	int status;

	if (!g_shell_parse_argv(command, NULL, &words, &failure) ||
	    !g_spawn_sync(NULL, words, environment, G_SPAWN_SEARCH_PATH, NULL, NULL, &output, NULL,
			  &status, &failure) ||
	    !g_spawn_check_wait_status(status, &failure))
		return ck_fail(error, EACCES, "credential_process: %s",
			       failure->domain == G_SHELL_ERROR ? "its quotes do not match"
								: failure->message);

	g_autoptr(GBytes) bytes = g_bytes_new_static(output, strlen(output));
	return ck_aws_keys_from_json(bytes, keys, error) ||
	       ck_fail_within(error, "credential_process: ");
}

/* An absent token file must not look like an absent object. */
static char *read_token(const char *path, GError **error)
{
	g_autoptr(GError) failure = NULL;
	char *token = ck_text_read(path, &failure);

	if (!token)
		ck_fail(error, EACCES, "%s", failure->message);
	return token;
}

static bool ask(ck_http *http, const struct ck_http_request *request, ck_http_reply *reply,
		GError **error)
{
	if (!ck_http_send(http, request, reply, error))
		return false;
	if (reply->status == 200)
		return true;

	g_autoptr(ck_xml) xml = ck_xml_parse(reply->body, "ErrorResponse");
	const ck_xml *refusal = ck_xml_child(xml, "Error");
	const char *code = ck_xml_text(refusal, "Code");
	g_autofree char *said = g_strjoin(" ", code, ck_xml_text(refusal, "Message"), NULL);
	g_autofree char *excerpt = ck_text_excerpt(g_strstrip(said));
	bool passing = ck_http_status_is_passing(reply->status) ||
		       g_str_equal(code, "Throttling") ||
		       g_str_equal(code, "IDPCommunicationError");

	return ck_fail(error, passing ? EAGAIN : EACCES, "HTTP %ld %s", reply->status, excerpt);
}

/* Signs with `source`, or presents `web_token`. Both go in the body, which nobody logs. */
static bool assume(const struct ck_aws_role *role, const ck_aws_keys *source, const char *web_token,
		   ck_aws_keys *keys, GError **error)
{
	const char *action = source ? "AssumeRole" : "AssumeRoleWithWebIdentity";
	const char *parameters[][2] = {
		{"Action", action},
		{"Version", "2011-06-15"},
		{"RoleArn", role->arn},
		{"RoleSessionName", role->session_name ? role->session_name : "ckptfs"},
		{"DurationSeconds", role->duration},
		{"ExternalId", source ? role->external_id : NULL},
		{"WebIdentityToken", web_token},
	};
	GString *form = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++)
		if (parameters[i][1])
			ck_http_add_parameter(form, parameters[i][0], parameters[i][1]);

	g_autoptr(GBytes) body = g_string_free_to_bytes(form);
	g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *host = ck_aws_host("sts", role->region);
	g_autofree char *url = role->endpoint ? g_strconcat(role->endpoint, "/", NULL)
					      : g_strconcat("https://", host, "/", NULL);
	struct ck_http_request request = {
		.method = "POST", .url = url, .headers = headers, .body = body};
	g_auto(ck_http_reply) reply = {0};

	ck_http_add_header(headers, "content-type", "application/x-www-form-urlencoded");
	if (source)
		ck_sigv4_sign(&(struct ck_sigv4_request){"POST", url, role->region, "sts", body,
							 .time = role->now},
			      source, headers);
	return (ask(role->http, &request, &reply, error) &&
		ck_aws_keys_from_xml(reply.body, action, keys, error)) ||
	       ck_fail_within(error, "cannot assume the role %s: ", role->arn);
}

bool ck_aws_keys_from_web_identity(const struct ck_aws_role *role, const char *token_file,
				   ck_aws_keys *keys, GError **error)
{
	g_autofree char *token = read_token(token_file, error);

	return token && assume(role, NULL, token, keys, error);
}

bool ck_aws_keys_from_role(const struct ck_aws_role *role, const ck_aws_keys *source,
			   ck_aws_keys *keys, GError **error)
{
	return assume(role, source, NULL, keys, error);
}

char *ck_aws_container_url(void)
{
	g_autofree char *path = ck_text_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");

	return path ? g_strconcat("http://" CONTAINER_AGENT, path, NULL)
		    : ck_text_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
}

/* Keys and the token that buys them do not cross a network in the clear. */
static bool is_private_channel(const char *url)
{
	static const char *const agents[] = {
		"localhost", "::1", CONTAINER_AGENT, "169.254.170.23", "fd00:ec2::23", NULL,
	};
	g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_NONE, NULL);
	const char *host = uri ? g_uri_get_host(uri) : NULL;
	unsigned char address[4];

	return host &&
	       (g_str_equal(g_uri_get_scheme(uri), "https") || g_strv_contains(agents, host) ||
		(inet_pton(AF_INET, host, address) == 1 && address[0] == 127));
}

bool ck_aws_keys_from_container(ck_http *http, const char *url, ck_aws_keys *keys, GError **error)
{
	g_autofree char *file = ck_text_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
	g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
	struct ck_http_request request = {
		.method = "GET", .url = url, .headers = headers, .local = true};
	g_auto(ck_http_reply) reply = {0};

	if (!is_private_channel(url))
		return ck_fail(error, EACCES,
			       "AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, or name a "
			       "loopback address or the ECS or EKS agent");

	g_autofree char *token = file ? read_token(file, error)
				      : ck_text_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
	if (file && !token)
		return false;
	if (token)
		ck_http_add_header(headers, "authorization", token);
	return (ask(http, &request, &reply, error) &&
		ck_aws_keys_from_json(reply.body, keys, error)) ||
	       ck_fail_within(error, "container credentials: ");
}

static char *ask_instance(ck_http *http, const char *method, const char *endpoint, const char *path,
			  const char *header, const char *value, GError **error)
{
	g_autofree char *url = g_build_path("/", endpoint, path, NULL);
	g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
	struct ck_http_request request = {
		.method = method, .url = url, .headers = headers, .local = true};
	g_auto(ck_http_reply) reply = {0};

	ck_http_add_header(headers, header, value);
	if (!ask(http, &request, &reply, error))
		return NULL;

	size_t size;
	const char *text = g_bytes_get_data(reply.body, &size);
	return g_strstrip(g_strndup(size ? text : "", size));
}

static bool fetch_instance_keys(ck_http *http, const char *endpoint, ck_aws_keys *keys,
				GError **error)
{
	const char *header = "x-aws-ec2-metadata-token";
	g_autofree char *token = ask_instance(http, "PUT", endpoint, "/latest/api/token",
					      "x-aws-ec2-metadata-token-ttl-seconds", "60", error);
	if (!token)
		return false;

	g_autofree char *role =
		ask_instance(http, "GET", endpoint, INSTANCE_ROLES, header, token, error);
	if (!role)
		return false;

	g_autofree char *escaped = g_uri_escape_string(role, "+=,@", false);
	g_autofree char *path = g_strconcat(INSTANCE_ROLES, escaped, NULL);
	g_autofree char *json = ask_instance(http, "GET", endpoint, path, header, token, error);
	if (!json)
		return false;

	g_autoptr(GBytes) bytes = g_bytes_new_static(json, strlen(json));
	return ck_aws_keys_from_json(bytes, keys, error);
}

bool ck_aws_keys_from_instance(ck_http *http, const char *endpoint, ck_aws_keys *keys,
			       GError **error)
{
	return fetch_instance_keys(http, endpoint, keys, error) ||
	       ck_fail_within(error, "the EC2 instance role: ");
}
