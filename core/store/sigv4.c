#include "core/store/sigv4.h"

#include "core/store/http.h"
#include "core/util/clock.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

struct digest {
	unsigned char bytes[SHA256_DIGEST_LENGTH];
};

struct hex {
	char text[2 * SHA256_DIGEST_LENGTH + 1];
};

void ck_aws_keys_clear(ck_aws_keys *keys)
{
	g_free(keys->id);
	g_free(keys->secret);
	g_free(keys->token);
	*keys = (ck_aws_keys){0};
}

static struct hex to_hex(struct digest digest)
{
	struct hex hex = {0};

	for (size_t i = 0; i < sizeof(digest.bytes); i++)
		g_snprintf(hex.text + 2 * i, 3, "%02x", digest.bytes[i]);
	return hex;
}

static struct hex hash(const void *bytes, size_t size)
{
	struct digest digest;

	SHA256(bytes, size, digest.bytes);
	return to_hex(digest);
}

static struct digest authenticate(const void *key, size_t key_size, const char *text)
{
	struct digest digest;

	HMAC(EVP_sha256(), key, (int)key_size, (const unsigned char *)text, strlen(text),
	     digest.bytes, NULL);
	return digest;
}

/* The key is the secret, chained through each part of the scope. */
static struct hex sign(const char *secret, const char *scope, const char *text)
{
	g_autofree char *seed = g_strconcat("AWS4", secret, NULL);
	g_auto(GStrv) parts = g_strsplit(scope, "/", -1);
	struct digest key = authenticate(seed, strlen(seed), parts[0]);

	for (char **part = parts + 1; *part; part++)
		key = authenticate(key.bytes, sizeof(key.bytes), *part);
	return to_hex(authenticate(key.bytes, sizeof(key.bytes), text));
}

/* By name alone: one name may be the start of another, and ':' sorts after '-'. */
static int compare_headers(const void *left, const void *right)
{
	const char *a = *(char *const *)left, *b = *(char *const *)right;
	size_t a_size = strcspn(a, ":"), b_size = strcspn(b, ":");
	int order = memcmp(a, b, MIN(a_size, b_size));

	return order ? order : (int)a_size - (int)b_size;
}

static struct hex hash_request(const char *method, const char *target, GPtrArray *headers,
			       const char *payload, GString *names)
{
	g_autoptr(GString) text = g_string_new(NULL);
	int path_size = (int)strcspn(target, "?");

	g_string_printf(text, "%s\n%.*s\n%s\n", method, path_size, target,
			target[path_size] ? target + path_size + 1 : "");
	g_ptr_array_sort(headers, compare_headers);
	for (unsigned i = 0; i < headers->len; i++) {
		const char *header = headers->pdata[i];
		int name_size = (int)strcspn(header, ":");

		g_string_append_printf(text, "%.*s:%s\n", name_size, header,
				       header + name_size + 2);
		g_string_append_printf(names, "%s%.*s", i ? ";" : "", name_size, header);
	}
	g_string_append_printf(text, "\n%s\n%s", names->str, payload);
	return hash(text->str, text->len);
}

static struct hex hash_body(const struct ck_sigv4_request *request)
{
	if (request->body_unsigned)
		return (struct hex){"UNSIGNED-PAYLOAD"};
	if (!request->body)
		return hash("", 0);
	return hash(g_bytes_get_data(request->body, NULL), g_bytes_get_size(request->body));
}

void ck_sigv4_sign(const struct ck_sigv4_request *request, const ck_aws_keys *keys,
		   GPtrArray *headers)
{
	const char *authority = strstr(request->url, "://") + 3;
	g_autofree char *host = g_strndup(authority, strcspn(authority, "/"));
	struct hex payload = hash_body(request);
	time_t seconds = request->time / CK_SECOND;
	char date[sizeof("20130524T000000Z")];

	strftime(date, sizeof(date), "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &(struct tm){0}));
	ck_http_add_header(headers, "host", host);
	ck_http_add_header(headers, "x-amz-date", date);
	ck_http_add_header(headers, "x-amz-content-sha256", payload.text);
	if (keys->token)
		ck_http_add_header(headers, "x-amz-security-token", keys->token);

	g_autoptr(GString) names = g_string_new(NULL);
	struct hex summary = hash_request(request->method, authority + strlen(host), headers,
					  payload.text, names);
	g_autofree char *scope =
		g_strdup_printf("%.8s/%s/%s/aws4_request", date, request->region, request->service);
	g_autofree char *text = g_strjoin("\n", ALGORITHM, date, scope, summary.text, NULL);
	struct hex signature = sign(keys->secret, scope, text);
	g_autofree char *authorization =
		g_strdup_printf(ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s",
				keys->id, scope, names->str, signature.text);

	ck_http_add_header(headers, "authorization", authorization);
}
