# shellcheck shell=bash disable=SC2154 # examples/try sets work and python.
# Builds stand-ins for the examples' images without a registry. Each has the example's files where its
# Dockerfile puts them, and that Dockerfile's user, folder and entry point, on a base of local files.
# The fill_ functions write to the folder $image.

builder() { buildah --root "$work/store" --runroot "$work/run" --storage-driver vfs "$@" >/dev/null; }

# add_libraries FILE...: copies the shared libraries that the files load, to the same paths.
add_libraries() {
  local library
  { ldd "$@" 2>/dev/null || true; } | { grep -oP '\s\K/\S+(?= \(0x)' || true; } | sort -u | while read -r library; do
    [[ -e $image$library ]] || cp --dereference --parents -t "$image" "$library"
  done
}

# add_program NAME FILE: copies a program to the same path, and puts it on PATH.
add_program() {
  cp --dereference --parents -t "$image" "$2"
  add_libraries "$2"
  ln -s "$2" "$image/usr/local/bin/$1"
}

add_sources() { cp -r "examples/$1" "$image/app"; }

fill_java() {
  local java=$work/java jdk
  mvn --batch-mode --quiet --file "examples/$1/pom.xml" package
  cp "examples/$1/target/app.jar" "$image/"
  jdk=$(dirname "$(realpath "$(command -v javac)")")
  [[ -d $java ]] || "$jdk/jlink" --add-modules java.se,jdk.unsupported,jdk.zipfs --output "$java"
  cp -r --parents -t "$image" "$java"
  add_libraries "$java"/lib/*.so "$java"/lib/server/*.so
  add_program java "$java/bin/java"
}

fill_spring-cosid() { fill_java spring-cosid; }

fill_mybatis-plus() { fill_java mybatis-plus; }

fill_go-snowflake() {
  local go
  go=$(conda_runtime go-nocgo=1)
  CGO_ENABLED=0 env -u GOROOT "$go/bin/go" -C examples/go-snowflake build -buildvcs=false -o "$image/app" .
}

fill_gunicorn() {
  local library
  library=$("$python" -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
  add_sources gunicorn
  add_program python3 "$python"
  cp -r --parents -t "$image" "$library"
  add_libraries "$library"/lib-dynload/*.so
  "$python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
    --target "$work/pip" --requirement examples/gunicorn/requirements.txt
  mv "$work/pip/bin/gunicorn" "$image/usr/local/bin/"
  mv "$work"/pip/* "$image$library/site-packages/"
}

fill_node-cluster() {
  local node
  node=$(conda_runtime nodejs=22)
  add_sources node-cluster
  add_program node "$node/bin/node"
  PATH=$node/bin:$PATH npm ci --prefix "$image/app" --loglevel error --no-audit --no-fund >/dev/null
}

fill_php-fpm() {
  local php libraries
  php=$(php_fpm_runtime)
  libraries=$(printf '%s:' "$php"/{,usr/}lib/*-linux-gnu)
  add_sources php-fpm
  LD_LIBRARY_PATH=${libraries%:} add_program php-fpm "$php"/usr/sbin/php-fpm*
  echo "ENV LD_LIBRARY_PATH=${libraries%:}" >>"$image.Dockerfile"
  # Debian's PHP reads the system's time zones, and cannot log an error without one.
  install -D "$(realpath -e {"$php",}/usr/share/zoneinfo/UTC 2>/dev/null | head -n 1)" "$image/usr/share/zoneinfo/UTC"
}

fill_nginx() {
  local nginx
  nginx=$(conda_runtime nginx=1)
  add_program nginx "$nginx/sbin/nginx"
}

# build_image NAME TAG [INSTRUCTIONS]
build_image() (
  local image=$work/$1 applet
  umask 022
  mkdir -p "$image"/{bin,usr/local/bin}
  mkdir --mode 1777 "$image/tmp"
  printf '%s\n' 'FROM scratch' 'COPY . /' 'ENV PATH=/usr/local/bin:/bin' "${3:-}" >"$image.Dockerfile"
  add_program busybox "$(command -v busybox)"
  for applet in sh kill tr wc; do ln -s /usr/local/bin/busybox "$image/bin/$applet"; done
  "fill_$1"
  # The pods do not run as root, and the paths copied may lead through private folders.
  chmod -R a+rX "$image"
  builder build --quiet --tag "$2" --file "$image.Dockerfile" "$image"
  builder push --quiet "$2" "docker-archive:$work/images/$1.tar:$2"
  rm -rf "$image" "$work/pip"
)

build_example() {
  build_image "$1" "localhost/$1:dev" \
    "$(tac "examples/$1/Dockerfile" | sed '/^FROM /q' | grep -E '^(WORKDIR|USER|ENTRYPOINT) ')"
  if [[ $1 == php-fpm ]]; then build_image nginx docker.io/library/nginx:stable; fi
}
