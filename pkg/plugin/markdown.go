package plugin

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// maxMarkdownLines bounds each section, so that the plan of a large fleet stays readable in a comment.
const maxMarkdownLines = 50

// printMarkdown writes a plan for a pull request. Whatever comes from the cluster, from AWS or from
// the values is in a fenced block, where it is neither markup nor a mention.
func printMarkdown(w io.Writer, doc planDocument, sum summary, approved []string, words wording) error {
	var b strings.Builder
	fmt.Fprintf(&b, "### node-labeler plan\n\n%s\n\n%s\n", verdictOf(doc.objections(sum)), sum)
	sections := slices.Concat(doc.findings(), []finding{
		{"The limit", doc.Disruptions.notes(approved, words)},
		{"Changes, and what is not applied", grouped(doc.Nodes, describeUnlessUnchanged)},
		{"Notes", words.all(sum.notes())},
	})
	for _, section := range sections {
		if len(section.lines) > 0 {
			fmt.Fprintf(&b, "\n#### %s\n\n%s", section.heading, fenced(section.lines[:min(len(section.lines), maxMarkdownLines)]))
		}
		if more := len(section.lines) - maxMarkdownLines; more > 0 {
			fmt.Fprintf(&b, "\nLines left out: %d. The JSON output has all of them.\n", more)
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

func describeUnlessUnchanged(e entry) string {
	if e.isUnchanged() {
		return ""
	}
	text := e.result()
	if e.Target != "" {
		text = e.yields() + ": " + text
	}
	if e.Detail != "" {
		text += ": " + e.Detail
	}
	return text
}

var backticks = regexp.MustCompile("`+")

// fenced returns a code block that nothing in the lines can end.
func fenced(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(printable(line) + "\n")
	}
	fence := "```"
	for _, run := range backticks.FindAllString(text.String(), -1) {
		fence = max(fence, run+"`")
	}
	return fence + "text\n" + text.String() + fence + "\n"
}
