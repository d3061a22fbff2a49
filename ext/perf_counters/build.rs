//! Tells the compiler which Ruby it builds for: `cfg(ruby_gte_3_2)` and the like.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Or cargo watches this whole directory, where `gem install` writes, and `make install` compiles it all again.
    rb_sys_env::activate()?.print_cargo_rerun_if_changed();
    Ok(())
}
