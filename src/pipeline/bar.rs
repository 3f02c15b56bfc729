//! A progress bar on the terminal.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) fn start(done: u64, len: Option<u64>) -> ProgressBar {
    let template = match len {
        Some(_) => "{wide_bar} {human_pos}/{human_len}, {per_sec:1}, {eta} left",
        None => "{spinner} {human_pos} in {elapsed}, {per_sec:1}",
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = len.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style);
    let bar = bar.with_position(done).with_finish(ProgressFinish::Abandon);
    // What was done before a resume says nothing of the rate.
    bar.reset_eta();
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_bar_goes_on_from_a_resume() {
        let bars = [super::start(30, Some(100)), super::start(30, None)];
        assert_eq!(bars.map(|bar| (bar.position(), bar.length())), [(30, Some(100)), (30, None)]);
    }
}
