//! Tools and approvers made from async functions.

use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use remit_protocol::{Answer, Code, ToolError, ToolOutcome, ToolSpec};
use remit_tools::{Approver, Call, Caller, Question, Tool};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;

/// A tool that runs `function`, for [`SessionBuilder::tool`](crate::SessionBuilder::tool). The model is shown the
/// schema of its argument, and then its text or its error.
///
/// The function is your own code: it is not confined, and nobody is asked before it runs. To ask first, or to reach
/// files through the caller's grant, implement [`Tool`].
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Ticket {
///     number: u32,
/// }
///
/// let lookup = remit::tool("Ticket", "Look up a ticket.", async |Ticket { number }| match number {
///     7 => Ok("The total is off by one.".to_owned()),
///     _ => Err("There is no such ticket."),
/// });
/// assert_eq!(lookup.name(), "Ticket");
/// ```
pub fn tool<Arguments, Run, Error>(
    name: &str,
    description: &str,
    function: impl Fn(Arguments) -> Run + Send + Sync + 'static,
) -> Arc<dyn Tool>
where
    Arguments: DeserializeOwned + JsonSchema + 'static,
    Run: Future<Output = Result<String, Error>> + Send + 'static,
    Error: ToString + 'static,
{
    // Not every provider follows references.
    let settings =
        SchemaSettings::default().with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    let mut schema = settings.into_generator().into_root_schema_for::<Arguments>();
    schema.remove("title");
    Arc::new(Function { spec: ToolSpec::new(name, description, schema.to_value()), function, arguments: PhantomData })
}

struct Function<F, Arguments> {
    spec: ToolSpec,
    function: F,
    arguments: PhantomData<fn(Arguments)>,
}

#[async_trait]
impl<F, Arguments, Run, Error> Tool for Function<F, Arguments>
where
    F: Fn(Arguments) -> Run + Send + Sync,
    Arguments: DeserializeOwned,
    Run: Future<Output = Result<String, Error>> + Send,
    Error: ToString,
{
    fn name(&self) -> &str {
        &self.spec.name
    }

    fn spec(&self, _: &Caller) -> ToolSpec {
        self.spec.clone()
    }

    async fn run(&self, call: &Call) -> Result<ToolOutcome, ToolError> {
        let running = (self.function)(call.args()?);
        running.await.map(ToolOutcome::ok).map_err(|error| ToolError::new(Code::Failed, error.to_string()))
    }
}

/// An approver that runs `function`, for [`SessionBuilder::approver`](crate::SessionBuilder::approver).
///
/// ```
/// use remit::{Answer, Question};
///
/// let only_workers = remit::approver(async |Question { request, .. }| match request.agent.as_str() {
///     "worker" => Answer::Once,
///     _ => Answer::Deny("Leave changes to a worker.".into()),
/// });
/// ```
pub fn approver<Run: Future<Output = Answer> + Send + 'static>(
    function: impl Fn(Question) -> Run + Send + Sync + 'static,
) -> Arc<dyn Approver> {
    Arc::new(Answering(function))
}

struct Answering<F>(F);

#[async_trait]
impl<F: Fn(Question) -> Run + Send + Sync, Run: Future<Output = Answer> + Send> Approver for Answering<F> {
    async fn approve(&self, question: Question) -> Answer {
        self.0(question).await
    }
}
