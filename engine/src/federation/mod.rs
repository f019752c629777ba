//! What the members of a federation have in common: its configuration, their homes, their messages, the owners' consent
//! and the audit log. The [`Client`] is an owner's or an analyst's side, and the crate `orq-server` is a party's.

pub mod audit;
mod client;
pub mod clock;
pub mod config;
pub mod consent;
pub mod facts;
pub mod files;
pub mod home;
pub mod id;
pub mod link;
pub mod online;
pub(crate) mod spending;
mod token;
mod trial;
pub mod units;
pub mod wire;

pub use audit::{Audit, AuditEvent, Audited, Ending, Entry};
pub use client::{
    Account, AgentSettings, Blocks, Client, Deputy, Event, Padding, PartyStatus, QueryReview, Review, Status, Update,
};
pub use config::{Draft, Federation, Member, Role};
pub use consent::{
    Approval, ConsentAction, ConsentStatement, Decision, InstalledPolicy, Period, Proposal, ProposalId, Ruling,
    SignedStatement,
};
pub use home::{Home, check_private};
pub use id::{AttemptId, JobId};
pub use token::Token;
pub use trial::Trial;
pub use wire::{Holdings, JobInfo, JobState, UploadInfo, UploadMode};
