//! `cleanup`: undoes our drains and deletes our state.

use super::account::{Account, TIME_LIMIT};
use super::exit::Exit;
use super::output::{Output, Page, STRONG, WARNING};
use super::progress;
use crate::ops::cleanup::Cleaned;
use crate::plan::replicas::STATE_TAG;
use crate::text::{plural, some_of};

const EXAMPLES: &str = "\
It ends every reservation, and works whatever ALLOW_SCALING and aot_scaling say. Set aot_scaling=off first, or the \
next pass writes its state again.

Examples:
  ecs-headroom cleanup prod --dry-run
  ecs-headroom cleanup prod";

/// Reactivate the instances we drained, and delete our state
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A name or ARN, tagged or not
    cluster: String,
    /// Only list what would be undone
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    account: Account,
}

pub async fn run(args: Args, output: Output) -> Result<Exit, String> {
    let engine = args.account.engine().await?;
    let progress = progress::spinner(&format!("Looking at {}", args.cluster));
    let cleaned = engine.cleanup(&args.cluster, args.dry_run, TIME_LIMIT).await?;
    drop(progress);
    output.show(&cleaned, |page| describe(page, &cleaned))?;
    Ok(Exit::Yes)
}

fn describe(page: &mut Page, cleaned: &Cleaned) {
    let (reactivate, delete) = if cleaned.dry_run { ("reactivate", "delete") } else { ("reactivated", "deleted") };
    let drains =
        (!cleaned.reactivated.is_empty()).then(|| format!("{reactivate} {}", some_of(&cleaned.reactivated, 10)));
    let attributes = (cleaned.attributes.iter())
        .map(|(name, ids)| format!("{delete} the attribute {name} from {}", plural(ids.len(), "instance")));
    let tags = cleaned.tags.iter().map(|(group, keys)| format!("{delete} from group {group}: {}", keys.join(", ")));
    let services = (!cleaned.services.is_empty())
        .then(|| format!("{delete} the tag {STATE_TAG} from {}", some_of(&cleaned.services, 10)));
    let lines: Vec<String> = drains.into_iter().chain(attributes).chain(tags).chain(services).collect();
    let name = &cleaned.cluster;
    if lines.is_empty() {
        page.styled(STRONG, &format!("{name} has nothing to clean up."));
    }
    page.list(&if cleaned.dry_run { format!("Cleaning up {name} would") } else { format!("Cleaned up {name}") }, lines);
    if !cleaned.still_scaling.is_empty() {
        page.gap();
        let groups = some_of(&cleaned.still_scaling, 10);
        page.styled(
            WARNING,
            &format!(
                "Scaling is still on for {groups}, so the next pass writes its state again. Set aot_scaling=off first."
            ),
        );
    }
}
