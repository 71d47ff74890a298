//! Stands in for the device work of a process at the `watch` level, which records none.
//!
//! A live view cannot wait for all the samples, as a reader of the capture does. So each kernel
//! gets the mean of its latest samples, once a [`Progress`] record says that it has ended.

use std::collections::VecDeque;

use foldhash::HashMap;
use kernscope_format::{
    Call, CallClass, Fill, Kernel, Name, Precision, Progress, Row, Total, flags,
};

/// What work with no sample is taken to last.
const UNSAMPLED_NS: u64 = 2_000;
/// About so many samples make up a mean.
const RECENT_SAMPLES: u64 = 8;
/// The most calls that wait on one queue. Only a queue whose marks have failed gets so many.
const MAX_WAITING: usize = 1 << 18;

/// A call whose work has not been seen to end.
struct Submitted {
    start_ns: u64,
    correlation_id: u64,
    /// This is missing for a copy or a fill.
    kernel: Option<Name>,
}

#[derive(Default)]
struct Queue {
    device: u32,
    waiting: VecDeque<Submitted>,
}

#[derive(Default)]
struct Samples {
    count: u64,
    mean_ns: u64,
}

impl Samples {
    /// The mean follows the latest samples, so that it forgets those of the program's start.
    fn add(&mut self, duration_ns: u64) {
        self.count = (self.count + 1).min(RECENT_SAMPLES);
        self.mean_ns = self.mean_ns - self.mean_ns / self.count + duration_ns / self.count;
    }
}

#[derive(Default)]
pub(super) struct Estimates {
    queues: HashMap<u64, Queue>,
    samples: HashMap<Name, Samples>,
    /// How far each queue had come. The calls of one thread may be read after that of another.
    latest: HashMap<u64, Progress>,
}

impl Estimates {
    /// Takes a record, and gives `finish` a row for each piece of work that is now known to have
    /// ended. A copy is given as a fill, since only its times matter.
    #[inline]
    pub fn observe(&mut self, row: Row, finish: impl FnMut(Row)) {
        if let Row::Call(call) = row {
            if call.flags & flags::WATCHED != 0 {
                self.add_call(call, finish);
            }
        } else if let Row::Progress(progress) = row {
            if progress.precision == Precision::TIMED && progress.name != Name::NONE {
                let samples = self.samples.entry(progress.name).or_default();
                samples.add(progress.span_ns);
            }

            // Several threads write these records, so they too are read out of order.
            let latest = self.latest.entry(progress.queue).or_insert(*progress);
            if latest.start_ns <= progress.start_ns {
                *latest = *progress;
            }
            self.cover(progress, finish);
        }
    }

    /// The kernels that were launched and have not been given to `finish` yet.
    pub fn waiting(&self) -> impl Iterator<Item = Total> {
        self.queues.values().flat_map(move |queue| {
            let kernels = queue.waiting.iter().filter_map(|call| call.kernel);
            kernels.map(move |name| Total {
                count: 1,
                total_ns: expected_ns(&self.samples, Some(name)),
                name,
                device: queue.device,
            })
        })
    }

    fn add_call(&mut self, call: &Call, finish: impl FnMut(Row)) {
        let is_transfer = matches!(call.class, CallClass::COPY | CallClass::FILL);
        let has_run = call.result == 0 && call.flags & flags::CAPTURED == 0;
        if !has_run || !is_transfer && call.launches == 0 {
            return;
        }

        let waiting = &mut self.queues.entry(call.queue).or_default().waiting;
        if waiting.len() == MAX_WAITING {
            waiting.pop_front();
        }
        let submitted = Submitted {
            start_ns: call.start_ns,
            correlation_id: call.correlation_id,
            kernel: (!is_transfer).then_some(call.subject),
        };

        // A call that is read after its progress goes first, where `cover` is sure to find it.
        match self.latest.get(&call.queue) {
            Some(&progress) if call.start_ns <= progress.start_ns => {
                waiting.push_front(submitted);
                self.cover(&progress, finish);
            }
            _ => waiting.push_back(submitted),
        }
    }

    /// Lays the covered work end to end, shortened alike if it would not fit.
    fn cover(&mut self, progress: &Progress, mut finish: impl FnMut(Row)) {
        let Some(queue) = self.queues.get_mut(&progress.queue) else {
            return;
        };
        queue.device = progress.device;

        // The calls of several threads are not read in order of time.
        let mut covered = Vec::new();
        let mut left = progress.launches;
        let mut index = 0;
        while let Some(call) = queue.waiting.get(index) {
            if call.start_ns <= progress.start_ns {
                left = left.saturating_sub(call.kernel.is_some().into());
                covered.extend(queue.waiting.remove(index));
            } else if left > 0 {
                index += 1;
            } else {
                break;
            }
        }

        let expected = |call: &Submitted| expected_ns(&self.samples, call.kernel);
        let total_ns = covered.iter().map(expected).fold(0, u64::saturating_add);
        let mut scale = progress.span_ns as f64 / total_ns.max(1) as f64;
        if progress.precision != Precision::TIMED {
            scale = scale.min(1.0);
        }

        let mut end_ns = (progress.end_ns).saturating_sub((total_ns as f64 * scale) as u64);
        for call in &covered {
            let start_ns = end_ns;
            end_ns = start_ns.saturating_add((expected(call) as f64 * scale) as u64);

            match call.kernel {
                Some(name) => finish(Row::Kernel(&Kernel {
                    start_ns,
                    end_ns,
                    correlation_id: call.correlation_id,
                    name,
                    device: progress.device,
                    flags: flags::ESTIMATED,
                    ..Kernel::default()
                })),
                None => finish(Row::Fill(&Fill {
                    start_ns,
                    end_ns,
                    device: progress.device,
                    ..Fill::default()
                })),
            }
        }
    }
}

fn expected_ns(samples: &HashMap<Name, Samples>, kernel: Option<Name>) -> u64 {
    let samples = kernel.and_then(|name| samples.get(&name));
    samples.map_or(UNSAMPLED_NS, |samples| samples.mean_ns)
}

#[cfg(test)]
mod tests {
    use super::{Call, CallClass, Estimates, Progress, Row, flags};

    fn launch(start_ns: u64) -> Call {
        Call {
            start_ns,
            class: CallClass::LAUNCH,
            launches: 1,
            flags: flags::WATCHED,
            ..Call::default()
        }
    }

    /// How many of the launches at these times end. The first launch is read, then the records of
    /// progress, and then the other launches.
    fn ended(launches_ns: &[u64], progress_ns: &[u64], launches_each: u32) -> usize {
        let mut estimates = Estimates::default();
        let mut ended = 0;
        let mut read = |row: Row| estimates.observe(row, |_| ended += 1);

        read(Row::Call(&launch(launches_ns[0])));
        for &start_ns in progress_ns {
            read(Row::Progress(&Progress {
                start_ns,
                launches: launches_each,
                ..Progress::default()
            }));
        }
        for &start_ns in &launches_ns[1..] {
            read(Row::Call(&launch(start_ns)));
        }
        ended
    }

    #[test]
    fn work_ends_in_whatever_order_the_threads_records_are_read() {
        assert_eq!(ended(&[10, 20, 30], &[30, 10], 1), 3);
        assert_eq!(ended(&[90, 20, 30], &[40], 0), 2);
    }
}
