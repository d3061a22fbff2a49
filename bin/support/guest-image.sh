# shellcheck shell=bash disable=SC2154 # setup.sh defines root and cache
# Builds what bin/guest boots: Debian's arm64 kernel, an initramfs with Ruby and perf, and the extension.

guest=$cache/guest
guest_packages=(busybox-static ruby ruby-dev ruby-minitest linux-perf libpfm4)
guest_library=$root/target/guest/aarch64-unknown-linux-gnu/release/libperf_counters.so

pack() { (cd "$1" && find . -mindepth 1 -path ./usr/include -prune -o -print0 | cpio --quiet -0 -o -H newc -R 0:0); }

unpack_guest_root() {
  local dir=$1 deb
  shift
  mkdir -p "$dir"/{busybox,dev,modules,proc,root,sys,tmp}
  for deb; do # perf needs only the shared libraries of Perl and Python
    case ${deb##*/} in perl* | python3* | *python3*-stdlib_* | libpython3*-minimal_*) continue ;; esac
    dpkg -x "$deb" "$dir"
  done
  rm -rf "$dir"/usr/share/{doc,man,locale} "$dir"/usr/lib/*/{perl,gconv,*.a}
  chmod 1777 "$dir/tmp"
  ln -sf busybox "$dir/bin/sh"
  ln -sf /bin/busybox "$dir/usr/bin/env"
  printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/tmp:/bin/sh > "$dir/etc/passwd"
  printf '%s\n' root:x:0: nogroup:x:65534: > "$dir/etc/group"
  cp "$root/bin/support/guest-init" "$dir/init"
}

need_guest_image() {
  local stamp work kernel name module n=0
  stamp=$(cat "${BASH_SOURCE[0]}" "$root/bin/support/guest-init" | sha256sum)
  [ "$(cat "$guest/stamp" 2> /dev/null)" != "$stamp" ] || return 0

  say "assembling the arm64 guest in $guest"
  rm -rf "$guest"
  work=$guest/work
  create_private_apt "$work/apt" arm64 "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)"
  private_apt "$work/apt" apt-get -qq install --download-only --no-install-recommends "${guest_packages[@]}" >&2
  kernel=$(private_apt "$work/apt" apt-cache depends linux-image-cloud-arm64 | awk '/Depends: linux-image/ { print $2 }')
  (cd "$work" && private_apt "$work/apt" apt-get -qq download "$kernel")

  unpack_guest_root "$guest/root" "$work"/apt/archives/*.deb
  dpkg -x "$work"/linux-image-*.deb "$work/kernel"
  for name in virtio virtio_ring virtio_mmio virtio_console; do # in load order; absent if built in
    module=$(find "$work/kernel" -name "$name.ko*")
    n=$((n + 1))
    [ -z "$module" ] || xz -dcf "$module" > "$guest/root/modules/$n-$name.ko"
  done
  mv "$work"/kernel/boot/vmlinuz-* "$guest/vmlinuz"
  pack "$guest/root" > "$guest/initramfs" # not compressed: the emulated CPU would unpack it at every boot

  # rb-sys asks the host's Ruby for its RbConfig. This makes it answer with the guest's.
  mkdir "$guest/rbconfig"
  echo "load '$(echo "$guest"/root/usr/lib/aarch64-linux-gnu/ruby/*/rbconfig.rb)'" > "$guest/rbconfig/rbconfig.rb"
  rm -rf "$work"
  echo "$stamp" > "$guest/stamp"
}

# Built with the oldest Rust that the gem supports, which keeps that claim tested.
need_guest_library() {
  local version=1.94.0
  ! is_fresh "$guest_library" || return 0

  need_conda "rust-$version" --no-deps rust=$version rust-std-{x86_64,aarch64}-unknown-linux-gnu=$version
  say "building the extension for arm64"
  PATH=$cache/rust-$version/bin:$PATH RUBY=/usr/bin/ruby RUBYLIB=$guest/rbconfig RUBYOPT='' \
    CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    BINDGEN_EXTRA_CLANG_ARGS_aarch64_unknown_linux_gnu=--sysroot=/usr/aarch64-linux-gnu \
    cargo build --quiet --locked --release --manifest-path "$root/Cargo.toml" --package perf_counters \
    --target aarch64-unknown-linux-gnu --target-dir "$root/target/guest" >&2 || die "the build failed"
  touch "$guest_library"
}
