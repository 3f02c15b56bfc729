//! Shows the progress of burn's trainer as one bar. Its own plain renderer prints a line a step.

use burn::train::logger::{EvaluationProgressLogger, TrainingProgressLogger};
use burn::train::metric::MetricDefinition;
use burn::train::renderer::{
    EvaluationName, MetricState, MetricsRenderer, MetricsRendererEvaluation,
    MetricsRendererTraining,
};
use indicatif::{ProgressBar, ProgressStyle};

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("epoch {prefix}, {msg}: {wide_bar} {pos}/{len}");
        Self(ProgressBar::no_length().with_style(style.expect("the template is valid")))
    }
}

impl TrainingProgressLogger for Bar {
    fn start(&mut self, _: usize, first_epoch: usize, _: Option<usize>, _: Option<&str>) {
        self.0.set_prefix(first_epoch.to_string());
    }

    fn start_split(&mut self, name: &str, batches: usize) {
        self.0.set_message(name.to_owned());
        self.0.set_length(batches as u64);
    }

    fn update_split(&mut self, batches: usize) {
        self.0.set_position(batches as u64);
    }

    fn update_epoch(&mut self, epoch: usize) {
        self.0.set_prefix((epoch + 1).to_string());
    }

    fn end(&mut self) {
        self.0.finish_and_clear();
    }

    fn end_split(&mut self) {}
    fn log_event_training(&mut self, _: String) {}
}

impl EvaluationProgressLogger for Bar {
    fn start_global_progress(&mut self, _: usize) {}
    fn start_test(&mut self, _: &str, _: usize) {}
    fn update_test_progress(&mut self, _: usize) {}
    fn end_test(&mut self) {}
    fn end_global_progress(&mut self) {}
    fn log_event_evaluation(&mut self, _: String) {}
}

impl MetricsRendererTraining for Bar {
    fn update_train(&mut self, _: MetricState) {}
    fn update_valid(&mut self, _: MetricState) {}
}

impl MetricsRendererEvaluation for Bar {
    fn update_test(&mut self, _: EvaluationName, _: MetricState) {}
}

impl MetricsRenderer for Bar {
    fn manual_close(&mut self) {}
    fn register_metric(&mut self, _: MetricDefinition) {}
}
