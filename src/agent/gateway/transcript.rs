//! An agent's conversation as a provider sees it, and how many tokens it can be.

use std::iter::Sum;
use std::ops::Add;

use serde_json::Value;

/// What a provider may add around a message or a tool.
const FRAME_TOKENS: u64 = 32;
/// What a provider may add to a prompt to teach the model its tools.
const PREAMBLE_TOKENS: u64 = 1024;
const LONGEST_RUN: usize = 8;

#[derive(Debug, Clone, Default)]
pub struct Transcript {
    pub system: String,
    pub tools: Vec<ToolDefinition>,
    /// The first block of the first message, which a panel has in common. May be empty.
    pub shared: String,
    pub role: String,
    /// Only ever appended to: a model's reasoning is signed against everything before it.
    pub entries: Vec<TranscriptEntry>,
}

#[derive(Debug, Clone)]
pub struct ToolDefinition {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

#[derive(Debug, Clone)]
pub enum TranscriptEntry {
    /// Content blocks, messages or items, in the provider's own protocol.
    Answer {
        said: Vec<Value>,
        output_tokens: u64,
    },
    ToolResult {
        id: String,
        result: ToolResult,
    },
    /// The gateway's own words, as a user's.
    Note(String),
}

#[derive(Debug, Clone)]
pub struct ToolResult {
    pub text: String,
    pub failed: bool,
}

/// A length in tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TokenEstimate {
    /// What the budget reserves.
    pub most: u64,
    pub likely: u64,
}

impl TokenEstimate {
    pub fn exactly(tokens: u64) -> Self {
        Self {
            most: tokens,
            likely: tokens,
        }
    }

    /// A token is at least a byte. Only runs of lower-case letters, with a space before them, are
    /// counted lower: a vocabulary holds their pairs, so no two single letters stay side by side, and
    /// three bytes are two tokens at most.
    fn of(text: &str) -> Self {
        let run_tokens = |length: u64| (2 * length + 1) / 3;
        let (mut most, mut run) = (FRAME_TOKENS, 0);
        for byte in text.bytes() {
            if byte.is_ascii_lowercase() {
                run += 1;
            } else {
                most += run_tokens(run) + u64::from(byte != b' ');
                run = u64::from(byte == b' ');
            }
        }
        Self {
            most: most + run_tokens(run),
            likely: text.len() as u64 / 4,
        }
    }
}

impl Add for TokenEstimate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            most: self.most + other.most,
            likely: self.likely + other.likely,
        }
    }
}

impl Sum for TokenEstimate {
    fn sum<Sizes: Iterator<Item = Self>>(sizes: Sizes) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

impl Transcript {
    /// Tools, system prompt and shared block.
    pub fn prefix_size(&self) -> TokenEstimate {
        let tools = self.tools.iter().map(|tool| {
            TokenEstimate::of(&tool.name)
                + TokenEstimate::of(&tool.description)
                + TokenEstimate::of(&tool.schema.to_string())
        });
        let preamble = TokenEstimate {
            most: PREAMBLE_TOKENS,
            likely: 0,
        };
        preamble + tools.sum() + TokenEstimate::of(&self.system) + TokenEstimate::of(&self.shared)
    }

    /// Everything after the prefix.
    pub fn own_size(&self) -> TokenEstimate {
        TokenEstimate::of(&self.role) + self.size_from(0)
    }

    pub fn size_from(&self, first_entry: usize) -> TokenEstimate {
        self.entries[first_entry..]
            .iter()
            .map(TranscriptEntry::size)
            .sum()
    }

    /// The bytes of text that every server must read: no schema, framing or reasoning. A tokenizer
    /// has single tokens for long runs of one character, so those count as short ones.
    pub fn text_bytes(&self) -> u64 {
        let opening = [&self.system, &self.shared, &self.role];
        let tools = self.tools.iter().map(|tool| &tool.description);
        let entries = self.entries.iter().filter_map(|entry| match entry {
            TranscriptEntry::Answer { .. } => None,
            TranscriptEntry::ToolResult { result, .. } => Some(&result.text),
            TranscriptEntry::Note(text) => Some(text),
        });
        let texts = opening.into_iter().chain(tools).chain(entries);
        let runs = texts.flat_map(|text| text.as_bytes().chunk_by(u8::eq));
        runs.map(|run| run.len().min(LONGEST_RUN) as u64).sum()
    }

    /// The tokens of all answers. A provider may leave their reasoning out of a later prompt.
    pub fn answer_tokens(&self) -> u64 {
        let answers = self.entries.iter().map(|entry| match entry {
            TranscriptEntry::Answer { output_tokens, .. } => *output_tokens,
            _ => 0,
        });
        answers.sum()
    }
}

impl TranscriptEntry {
    fn size(&self) -> TokenEstimate {
        match self {
            // Reasoning comes back summarised or encrypted, and is billed again at its full length.
            Self::Answer {
                said,
                output_tokens,
            } => {
                let visible: TokenEstimate = said
                    .iter()
                    .map(|part| TokenEstimate::of(&part.to_string()))
                    .sum();
                TokenEstimate {
                    most: visible.most + output_tokens,
                    likely: *output_tokens,
                }
            }
            Self::ToolResult { id, result } => {
                TokenEstimate::of(id) + TokenEstimate::of(&result.text)
            }
            Self::Note(text) => TokenEstimate::of(text),
        }
    }
}
