#!/bin/bash
# Runs a real store on loopback, for tests and for trying ckptfs:
#
#   eval "$(tests/serve.sh KIND [STATE_DIR])"    # starts it, and sets CKPTFS_REPO and the rest
#   tests/serve.sh stop "$CKPTFS_SERVER_STATE"
#
# Any path beneath CKPTFS_REPO is a repository of its own. Exits 77 if KIND cannot be installed.
set -euo pipefail
tests=$(dirname "$(realpath "$0")")
# shellcheck source=tests/deps.sh
source "$tests/deps.sh"

kinds="minio seaweedfs hdfs hdfs-ha hdfs-kerberos httpfs"
access_key=testkey secret_key=testsecret123

unavailable() {
	echo "cannot install $1" >&2
	exit 77
}

free_ports() {
	python3 -c '
import socket, sys
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(int(sys.argv[1]))]
print(*(each.getsockname()[1] for each in held))' "$1"
}

# The start time tells the server from a later process that got its id. A zombie has ended.
identify() {
	awk '$3 != "Z" { print $1, $22 }' "/proc/$1/stat" 2>/dev/null
}

is_running() {
	[[ -s $state/pid ]] && [[ $(identify "$(cut -d' ' -f1 "$state/pid")") == "$(<"$state/pid")" ]]
}

launch() {
	(cd "$state" && exec setsid "$@") </dev/null >"$state/log" 2>&1 &
	identify $! >"$state/pid"
	disown
}

stop() {
	if is_running; then kill -KILL "$(cut -d' ' -f1 "$state/pid")"; fi
	while is_running; do sleep 0.02; done
	[[ ! -f $state/data/sockets ]] || xargs rm -f <"$state/data/sockets"
	rm -rf "$state/pid" "$state/data"
}

await() {
	local deadline=$((SECONDS + 120))
	until "$@" &>"$state/probe"; do
		if ! is_running || ((SECONDS > deadline)); then
			echo "$kind did not start; the end of its log, and the last try:" >&2
			tail -n 30 "$state/log" "$state/probe" >&2
			exit 1
		fi
		sleep 0.1
	done
}

show() {
	local setting
	for setting; do printf 'export %s=%q\n' "${setting%%=*}" "${setting#*=}"; done
}

s3() {
	curl -fsS --noproxy '*' -m 10 --aws-sigv4 aws:amz:us-east-1:s3 -u "$access_key:$secret_key" \
		-H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "$@"
}

s3_works() {
	s3 -X PUT "$1/ckptfs" || true
	s3 -X PUT -d ready "$1/ckptfs/ready" && s3 -X DELETE "$1/ckptfs/ready"
}

await_s3() {
	await s3_works "http://127.0.0.1:$1"
	show CKPTFS_REPO=s3://ckptfs/repo "AWS_ENDPOINT_URL=http://127.0.0.1:$1" AWS_REGION=us-east-1 \
		"AWS_ACCESS_KEY_ID=$access_key" "AWS_SECRET_ACCESS_KEY=$secret_key"
}

start_minio() {
	local prefix port
	prefix=$(deps_conda minio minio-server) || unavailable minio-server
	port=$(free_ports 1)
	# The domain allows virtual-host addressing, and the key server-side encryption.
	MINIO_ROOT_USER=$access_key MINIO_ROOT_PASSWORD=$secret_key MINIO_UPDATE=off MINIO_BROWSER=off \
		MINIO_DOMAIN=s3.localhost MINIO_KMS_SECRET_KEY="test:$(head -c 32 /dev/urandom | base64)" \
		launch "$prefix/bin/minio" server data --address "127.0.0.1:$port" --certs-dir certs --quiet
	await_s3 "$port"
}

start_seaweedfs() {
	local prefix ports
	prefix=$(deps_conda seaweedfs seaweedfs) || unavailable seaweedfs
	read -ra ports < <(free_ports 8)
	printf '/tmp/seaweedfs-%s-grpc-%s.sock\n' master "${ports[2]}" volume "${ports[4]}" \
		filer "${ports[6]}" s3 "${ports[7]}" >"$state/data/sockets"
	cat >"$state/s3.json" <<-END
		{"identities": [{"name": "test", "actions": ["Admin", "Read", "Write", "List"],
		  "credentials": [{"accessKey": "$access_key", "secretKey": "$secret_key"}]}]}
	END
	launch "$prefix/bin/weed" server -dir=data -ip=127.0.0.1 -ip.bind=127.0.0.1 \
		-master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=1024 \
		-master.port="${ports[1]}" -master.port.grpc="${ports[2]}" \
		-volume.port="${ports[3]}" -volume.port.grpc="${ports[4]}" -volume.max=64 \
		-filer -filer.port="${ports[5]}" -filer.port.grpc="${ports[6]}" -filer.localSocket=filer.sock \
		-s3 -s3.port="${ports[0]}" -s3.port.grpc="${ports[7]}" -s3.localSocket=s3.sock \
		-s3.port.iceberg=0 -s3.iam=false -s3.config=s3.json
	await_s3 "${ports[0]}"
}

install_hadoop() {
	local home=$CKPTFS_DEPS/hadoop sources=("$tests/servers/pom.xml" "$tests/servers/Hdfs.java")
	cat "${sources[@]}" | cmp -s - "$home/sources" && return
	{ command -v javac && command -v mvn; } >/dev/null || deps_apt default-jdk-headless maven || return
	echo "Installing Hadoop from Maven Central"
	rm -rf "$home"
	mvn -q -B -f "${sources[0]}" dependency:copy-dependencies -DoutputDirectory="$home" &&
		javac -proc:none -cp "$home/*" -d "$home" "${sources[1]}" &&
		cat "${sources[@]}" >"$home/sources"
}

start_hdfs() {
	deps_locked hadoop install_hadoop >&2 || unavailable Hadoop
	launch java -Xmx1g -XX:+UseSerialGC --add-opens java.base/java.lang=ALL-UNNAMED \
		--add-opens java.security.jgss/sun.security.krb5=ALL-UNNAMED \
		-cp "$CKPTFS_DEPS/hadoop:$CKPTFS_DEPS/hadoop/*:$state/data" Hdfs "$kind" "$state/data"
	await test -f "$state/data/variables"
	mapfile -t variables <"$state/data/variables"
	show "${variables[@]}"
}

start_secure_hdfs() {
	local data=$state/data
	deps_apt krb5-user openssl || unavailable "Kerberos's tools"
	openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost \
		-keyout "$data/key.pem" -out "$data/certificate.pem" 2>/dev/null
	openssl pkcs12 -export -inkey "$data/key.pem" -in "$data/certificate.pem" -passout pass:secret \
		-out "$data/keystore.p12"
	start_hdfs
	export KRB5_CONFIG=$data/client.conf KRB5CCNAME=FILE:$data/tickets
	await kinit -kt "$data/keytab" tester
	show "KRB5_CONFIG=$KRB5_CONFIG" "KRB5CCNAME=$KRB5CCNAME" "CKPTFS_CA_BUNDLE=$data/certificate.pem"
}

kind=${1:-}
if [[ $kind == stop && $# == 2 ]]; then
	state=$2
	[[ ! -e $state/pid ]] || stop
	exit
fi
if [[ " $kinds " != *" $kind "* || $# -gt 2 ]]; then
	echo "usage: $0 {${kinds// /|}} [STATE_DIR], or $0 stop STATE_DIR" >&2
	exit 2
fi

state=$(realpath -m "${2:-$(mktemp -dt "ckptfs-$kind.XXXXXX")}")
if [[ -e $state/data ]]; then
	echo "$state is in use; run '$0 stop $state', or name another directory" >&2
	exit 1
fi
deps_apt curl python3 || unavailable "curl and python3"
mkdir -p "$state/data"
touch "$state/pid"
trap stop EXIT
case $kind in
minio | seaweedfs) "start_$kind" ;;
hdfs-kerberos) start_secure_hdfs ;;
*) start_hdfs ;;
esac
trap - EXIT
show AWS_EC2_METADATA_DISABLED=true "CKPTFS_SERVER_STATE=$state"
