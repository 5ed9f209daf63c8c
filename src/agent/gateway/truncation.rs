//! Notices a server that answers although it has read only a part of the prompt. Ollama does that
//! past its context, and only its count of the prompt's tokens shows it
//! (<https://github.com/ollama/ollama/issues/17427>).

use super::fault::{ErrorCause, ProviderError};
use super::transcript::Transcript;

/// No server's context is smaller, so a shorter prompt is never cut.
const SMALLEST_CONTEXT: u64 = 2048;
const BYTES_PER_TOKEN: u64 = 4;

/// `counted` includes cached tokens. `earlier` is the same model's count of an earlier turn.
pub fn check(
    conversation: &Transcript,
    context: u64,
    counted: u64,
    earlier: Option<u64>,
) -> Result<(), ProviderError> {
    let sent = conversation.text_bytes() / BYTES_PER_TOKEN;
    // No tokenizer is this thrifty.
    let is_far_too_few = counted < sent / 2;
    // A prompt that only just overflows is cut to about half, which the first test can miss.
    let kept_of = counted.saturating_sub(2) * 2;
    let is_ollamas_cut =
        (kept_of.is_power_of_two() || kept_of == context) && counted < sent * 2 / 3;
    // A conversation only grows, unless the server drops messages to make room.
    let has_shrunk = earlier.is_some_and(|earlier| {
        counted < earlier.saturating_sub(conversation.answer_tokens()) * 9 / 10 && counted < sent
    });
    if sent < SMALLEST_CONTEXT || !(is_far_too_few || is_ollamas_cut || has_shrunk) {
        return Ok(());
    }
    Err(ProviderError::new(
        ErrorCause::PromptCut,
        format!("{counted} of about {sent} tokens"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_cut(text: &str, counted: u64, earlier: Option<u64>) -> bool {
        let conversation = Transcript {
            shared: text.to_owned(),
            ..Transcript::default()
        };
        check(&conversation, 64_000, counted, earlier).is_err()
    }

    #[test]
    fn a_low_count_is_a_cut_unless_a_tokenizer_explains_it() {
        let tokens_4000 = "word".repeat(4000);
        assert!(is_cut(&tokens_4000, 1500, None));
        assert!(is_cut(&tokens_4000, 2050, None), "half of 4,096, plus two");
        assert!(!is_cut(&tokens_4000, 2400, None), "a thrifty tokenizer");
        assert!(is_cut(&tokens_4000, 2400, Some(3600)), "it has shrunk");
        assert!(!is_cut(&tokens_4000, 3700, Some(3600)));
        assert!(!is_cut("word", 0, None), "too short for any context");
        let indented = format!("{}x\n", " ".repeat(200)).repeat(1000);
        assert!(!is_cut(&indented, 4000, None));
    }
}
