# shellcheck shell=bash
# Installs the languages and servers of the examples into the cache. Each function prints the folder.
runtimes=${MACHINEID_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/machineid}/examples

# install_once NAME INSTALLER...: runs `INSTALLER... FOLDER` unless it has succeeded before.
install_once() {
  local folder=$runtimes/$1
  mkdir -p "$runtimes"
  (
    flock 9
    [[ ! -e $folder/.complete ]] || exit 0
    echo "installing $1 into $runtimes"
    rm -rf "$folder"
    "${@:2}" "$folder"
    touch "$folder/.complete"
  ) 9>"$runtimes/.lock" >&2
  echo "$folder"
}

from_conda() {
  local installer
  installer=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "install micromamba, which then fetches $1"
  "$installer" create --quiet --yes --prefix "$2" --override-channels --channel conda-forge "$1"
}

conda_runtime() { install_once "${1/=/-}" from_conda "$1"; }

# conda-forge's PHP has no FPM. Debian's is unpacked with the libraries that this machine lacks,
# because installing it would start a service.
php_fpm_from_debian() {
  local package archive
  have apt-get || die "the php-fpm example takes PHP from Debian's packages, and this machine has no apt"
  apt-get -qq update
  package=$(apt-cache depends php-fpm | grep -om1 'php[0-9.]\+-fpm')
  mkdir -p "$1/archives/partial"
  apt-get -qq install --yes --reinstall --download-only --no-install-recommends \
    --option "Dir::Cache::archives=$1/archives" --option APT::Sandbox::User=root "$package"
  for archive in "$1"/archives/*.deb; do dpkg-deb --extract "$archive" "$1"; done
  rm -r "$1/archives"
}

php_fpm_runtime() { install_once php-fpm php_fpm_from_debian; }
