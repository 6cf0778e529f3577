// Package expression reads the Common Expression Language, in which Telemetry resources give the values of
// tags and the filters of logs. It leaves a proxy only a small tree to walk.
package expression

import (
	"errors"
	"fmt"
	"math"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/parser"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/pattern"
)

const (
	// maxLength is for the parser, which takes seconds over some texts that Istio's limit allows.
	maxLength = 8 << 10
	// These bound what a proxy does for one expression and each request.
	maxTerms      = 1000
	maxRegexSteps = 5000
)

// Check returns the reason for which Istio refuses an expression. It looks at neither names nor types.
// One that is too long for [Compile] is not read.
func Check(text string) error {
	if len(text) > maxLength {
		return nil
	}
	_, err := parse(text, parser.Macros(parser.AllMacros...))
	return err
}

func parse(text string, options ...parser.Option) (ast.Expr, error) {
	p, err := parser.NewParser(append(options, parser.EnableIdentEscapeSyntax(true))...)
	if err != nil {
		return nil, err
	}
	tree, problems := p.Parse(common.NewTextSource(text))
	if all := problems.GetErrors(); len(all) > 0 {
		// What follows is a list of every token that could have stood there.
		cause, _, _ := strings.Cut(strings.TrimPrefix(all[0].Message, "Syntax error: "), " expecting {")
		if at := all[0].Location; at.Line() > 0 {
			return nil, fmt.Errorf("%.200s at %d:%d", cause, at.Line(), at.Column()+1)
		}
		return nil, fmt.Errorf("%.200s", cause)
	}
	return tree.Expr(), nil
}

// Compile reads an expression. Its error names the first part that Clew cannot evaluate, in words that
// can follow "Clew does not act on".
func Compile(text string) (*planv1.Expression, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("an expression of over %d bytes", maxLength)
	}
	tree, err := parse(text, parser.Macros(parser.HasMacro))
	if err != nil {
		return nil, fmt.Errorf("text that is not CEL (%w)", err)
	}
	compiled, err := new(compiler).compile(tree)
	if err != nil {
		return nil, err
	}
	return compiled, nil
}

// compiler counts what one expression has cost so far.
type compiler struct{ terms, regexSteps int }

func (c *compiler) compile(e ast.Expr) (*planv1.Expression, error) {
	if c.terms++; c.terms > maxTerms {
		return nil, fmt.Errorf("an expression of over %d terms", maxTerms)
	}
	if path, ok := pathOf(e); ok {
		if e.Kind() == ast.SelectKind && e.AsSelect().IsTestOnly() {
			return presence(path)
		}
		return read(path)
	}
	switch e.Kind() {
	case ast.LiteralKind:
		return constant(e)
	case ast.CallKind:
		return c.call(e.AsCall())
	case ast.ListKind:
		return nil, errors.New("a list, other than after in")
	case ast.SelectKind:
		if _, err := c.compile(e.AsSelect().Operand()); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("the field %s of a computed value", e.AsSelect().FieldName())
	default:
		return nil, errors.New("a map or a message in an expression")
	}
}

func constant(e ast.Expr) (*planv1.Expression, error) {
	switch value := e.AsLiteral().(type) {
	case types.String:
		return &planv1.Expression{Kind: planv1.Expression_TEXT, Text: string(value)}, nil
	case types.Int:
		return integer(int64(value)), nil
	case types.Uint:
		if value <= math.MaxInt64 {
			return integer(int64(value)), nil
		}
	case types.Bool:
		if value {
			return &planv1.Expression{Kind: planv1.Expression_BOOL, Number: 1}, nil
		}
		return &planv1.Expression{Kind: planv1.Expression_BOOL}, nil
	case types.Null:
		return nil, errors.New("null, in place of has()")
	}
	return nil, fmt.Errorf("a constant of the type %s", e.AsLiteral().Type().TypeName())
}

func integer(n int64) *planv1.Expression {
	return &planv1.Expression{Kind: planv1.Expression_INTEGER, Number: n}
}

func apply(kind planv1.Expression_Kind, operands ...*planv1.Expression) *planv1.Expression {
	return &planv1.Expression{Kind: kind, Operands: operands}
}

// signature counts a method's receiver among its operands.
type signature struct {
	name     string
	operands int
}

// functions are those that a proxy has as they are written.
var functions = map[signature]planv1.Expression_Kind{
	{operators.LogicalNot, 1}:  planv1.Expression_NOT,
	{operators.LogicalAnd, 2}:  planv1.Expression_AND,
	{operators.LogicalOr, 2}:   planv1.Expression_OR,
	{operators.Conditional, 3}: planv1.Expression_CHOOSE,
	{operators.Equals, 2}:      planv1.Expression_EQUAL,
	{operators.Less, 2}:        planv1.Expression_LESS,
	{operators.LessEquals, 2}:  planv1.Expression_AT_MOST,
	{operators.Add, 2}:         planv1.Expression_ADD,
	{operators.Subtract, 2}:    planv1.Expression_SUBTRACT,
	{operators.Multiply, 2}:    planv1.Expression_MULTIPLY,
	{operators.Divide, 2}:      planv1.Expression_DIVIDE,
	{operators.Modulo, 2}:      planv1.Expression_REMAINDER,
	{"startsWith", 2}:          planv1.Expression_STARTS_WITH,
	{"endsWith", 2}:            planv1.Expression_ENDS_WITH,
	{"contains", 2}:            planv1.Expression_CONTAINS,
	{"size", 1}:                planv1.Expression_SIZE,
	{"lowerAscii", 1}:          planv1.Expression_LOWER,
	{"upperAscii", 1}:          planv1.Expression_UPPER,
	{"string", 1}:              planv1.Expression_TO_TEXT,
	{"int", 1}:                 planv1.Expression_TO_INTEGER,
}

func (c *compiler) call(call ast.CallExpr) (*planv1.Expression, error) {
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = slices.Concat([]ast.Expr{call.Target()}, operands)
	}
	called := signature{call.FunctionName(), len(operands)}
	switch called {
	case signature{operators.NotEquals, 2}:
		equal, err := c.apply(planv1.Expression_EQUAL, operands...)
		return apply(planv1.Expression_NOT, equal), err
	case signature{operators.Greater, 2}:
		return c.apply(planv1.Expression_LESS, operands[1], operands[0])
	case signature{operators.GreaterEquals, 2}:
		return c.apply(planv1.Expression_AT_MOST, operands[1], operands[0])
	case signature{operators.Negate, 1}:
		operand, err := c.compile(operands[0])
		return apply(planv1.Expression_SUBTRACT, integer(0), operand), err
	case signature{operators.In, 2}:
		return c.membership(operands[0], operands[1])
	case signature{operators.Index, 2}:
		return nil, errors.New("an index other than a quoted key of an attribute")
	case signature{"matches", 2}:
		return c.match(operands[0], operands[1])
	case signature{"duration", 1}:
		text, _ := quoted(operands[0])
		length, err := time.ParseDuration(text)
		if err != nil {
			return nil, errors.New("duration() of other than quoted text such as '1.5s'")
		}
		return &planv1.Expression{Kind: planv1.Expression_DURATION, Number: int64(length)}, nil
	}
	if kind, ok := functions[called]; ok {
		return c.apply(kind, operands...)
	}
	return nil, fmt.Errorf("this call of %s()", called.name)
}

func (c *compiler) apply(kind planv1.Expression_Kind, operands ...ast.Expr) (*planv1.Expression, error) {
	out := apply(kind)
	for _, operand := range operands {
		compiled, err := c.compile(operand)
		if err != nil {
			return nil, err
		}
		out.Operands = append(out.Operands, compiled)
	}
	return out, nil
}

func (c *compiler) membership(item, collection ast.Expr) (*planv1.Expression, error) {
	if collection.Kind() == ast.ListKind {
		return c.apply(planv1.Expression_IN, slices.Concat([]ast.Expr{item}, collection.AsList().Elements())...)
	}
	key, isKey := quoted(item)
	if path, isPath := pathOf(collection); isKey && isPath {
		return presence(append(path, key))
	}
	return nil, errors.New("in, other than before a list or between a quoted key and an attribute")
}

var errTooManySteps = fmt.Errorf("patterns of over %d steps in one expression", maxRegexSteps)

func (c *compiler) match(subject, regex ast.Expr) (*planv1.Expression, error) {
	text, ok := quoted(regex)
	if !ok {
		return nil, errors.New("matches() with a pattern that is computed")
	}
	if c.regexSteps += pattern.ParsingSteps(text); c.regexSteps > maxRegexSteps {
		return nil, errTooManySteps
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("the pattern %.80q (%w)", text, err)
	}
	if c.regexSteps += pattern.Steps(parsed); c.regexSteps > maxRegexSteps {
		return nil, errTooManySteps
	}
	out, err := c.apply(planv1.Expression_MATCHES, subject)
	if err == nil {
		out.Text = text
	}
	return out, err
}

// quoted returns the text of a constant that is a string.
func quoted(e ast.Expr) (string, bool) {
	if e.Kind() != ast.LiteralKind {
		return "", false
	}
	text, ok := e.AsLiteral().(types.String)
	return string(text), ok
}

// pathOf takes a name apart that is followed only by fields and quoted keys, which mean the same.
func pathOf(e ast.Expr) (path []string, ok bool) {
	switch e.Kind() {
	case ast.IdentKind:
		return []string{strings.TrimPrefix(e.AsIdent(), ".")}, true
	case ast.SelectKind:
		path, ok = containerOf(e.AsSelect().Operand())
		return append(path, e.AsSelect().FieldName()), ok
	case ast.CallKind:
		if call := e.AsCall(); call.FunctionName() == operators.Index {
			if key, isKey := quoted(call.Args()[1]); isKey {
				path, ok = containerOf(call.Args()[0])
				return append(path, key), ok
			}
		}
	default:
	}
	return nil, false
}

// containerOf is pathOf for what must have fields, as has() has not.
func containerOf(e ast.Expr) ([]string, bool) {
	if e.Kind() == ast.SelectKind && e.AsSelect().IsTestOnly() {
		return nil, false
	}
	return pathOf(e)
}
