//! The names of the tools that this crate adds, for the modules that treat their calls specially.

pub(crate) const TASK: &str = "Task";
pub(crate) const TASK_WAIT: &str = "TaskWait";
pub(crate) const TASK_STOP: &str = "TaskStop";
pub(crate) const APPLY: &str = "Apply";
/// These come with `Task`, and never without it.
pub(crate) const WITH_TASK: [&str; 3] = [TASK_WAIT, TASK_STOP, APPLY];
pub(crate) const SKILL: &str = "Skill";
pub(crate) const ASK: &str = "Ask";
pub(crate) const LOAD_TOOLS: &str = "LoadTools";
pub(crate) const SUBMIT_PLAN: &str = "SubmitPlan";
pub(crate) const SUBMIT_GOAL: &str = "SubmitGoal";
pub(crate) const VERIFY_GOAL: &str = "VerifyGoal";
pub(crate) const MODE_TOOLS: [&str; 3] = [SUBMIT_PLAN, SUBMIT_GOAL, VERIFY_GOAL];

pub(crate) fn is_submission(tool: &str) -> bool {
    matches!(tool, SUBMIT_PLAN | SUBMIT_GOAL)
}
