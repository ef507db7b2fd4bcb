package plugin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"
)

// format is the value of --output.
type format string

const (
	formatTable format = ""
	formatJSON  format = "json"
	formatYAML  format = "yaml"
	// formatMarkdown is only for plan.
	formatMarkdown format = "markdown"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	if *f = format(text); *f != formatJSON && *f != formatYAML && *f != formatMarkdown {
		return errors.New("want json or yaml, or markdown for plan")
	}
	return nil
}

// document is the result of a subcommand. Its JSON is part of the product's
// interface.
type document interface {
	// rows is the result for people. Each row is a list of cells.
	rows() [][]string
}

func (f format) print(w io.Writer, doc document) error {
	if f == formatTable {
		return printTable(w, doc.rows())
	}
	data, err := json.MarshalIndent(doc, "", "  ")
	if err != nil {
		return err
	}
	if f == formatJSON {
		_, err = fmt.Fprintln(w, escapeJSON(string(data)))
		return err
	}
	text, err := toYAML(data)
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, text)
	return err
}

// toYAML converts JSON. The encoder leaves a few characters raw that a terminal acts on, such as
// direction overrides. A document that has any stays in JSON's layout, where YAML can spell them out.
func toYAML(data []byte) (string, error) {
	spell := func(text string) string {
		return escape(text, "\n", func(r rune) string { return fmt.Sprintf(`\U%08x`, r) })
	}
	spelt := spell(string(data)) + "\n"
	converted, err := yaml.JSONToYAML([]byte(spelt))
	if text := string(converted); spell(text) == text {
		return text, err
	}
	return spelt, nil
}

func printTable(w io.Writer, rows [][]string) error {
	table := &strings.Builder{}
	aligned := printers.GetNewTabWriter(table)
	for _, row := range rows {
		if len(row) == 0 {
			// An empty row starts a new table, with widths of its own.
			if err := aligned.Flush(); err != nil {
				return err
			}
			aligned = printers.GetNewTabWriter(table)
		}
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	if err := aligned.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(table.String()) {
		if _, err := fmt.Fprintln(w, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

// note tells the user something that is not part of the result.
func note(cmd *cobra.Command, text string) {
	if text != "" {
		cmd.PrintErrln(printable(wordingOf(cmd).of(text)))
	}
}

// printable escapes the characters that a terminal would act on, because anyone who can
// tag an instance can put them into a tag.
func printable(text string) string {
	return escape(text, "", func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// escapeJSON covers what encoding/json lets through: DEL, C1 controls and
// direction overrides.
func escapeJSON(text string) string {
	return escape(text, "\n", func(r rune) (escaped string) {
		for _, unit := range utf16.AppendRune(nil, r) {
			escaped += fmt.Sprintf(`\u%04x`, unit)
		}
		return escaped
	})
}

func escape(text, keep string, spell func(rune) string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) || strings.ContainsRune(keep, r) {
			b.WriteRune(r)
		} else {
			b.WriteString(spell(r))
		}
	}
	return b.String()
}
