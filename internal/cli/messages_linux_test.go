package cli

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// known stands in a message for whatever the program fills in.
const known = "…"

// message is a string of the source, with its parts joined.
type message struct {
	path, function string
	line           int
	text           string
}

// messagesIn returns the strings of a Go file that are not a command's help, or the lines of a script of the console.
func messagesIn(path, source string) (found []message, err error) {
	if strings.HasSuffix(path, ".js") {
		plain := strings.NewReplacer("\\`", "`").Replace(regexp.MustCompile(`\$\{[^}]*\}`).ReplaceAllString(source, known))
		for i, line := range strings.Split(plain, "\n") {
			if !regexp.MustCompile(`^\s*(//|/?\*)`).MatchString(line) {
				found = append(found, message{path, "", i + 1, line})
			}
		}
		return found, nil
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, path, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	isHelp := func(name ast.Expr) bool {
		return regexp.MustCompile(`(^|\.)(Short|Long|Example)$`).MatchString(types.ExprString(name))
	}
	formatted, function := map[ast.Node][]ast.Expr{}, ""
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			function = node.Name.Name
		case *ast.KeyValueExpr:
			return !isHelp(node.Key)
		case *ast.AssignStmt:
			return !slices.ContainsFunc(node.Lhs, isHelp)
		case *ast.CallExpr:
			for i, argument := range node.Args {
				formatted[argument] = node.Args[i+1:]
			}
		case *ast.BasicLit, *ast.BinaryExpr:
			if text := joined(node.(ast.Expr)); strings.Contains(text, "muster ") {
				found = append(found, message{path, function, files.Position(node.Pos()).Line, filled(text, formatted[node])})
				return false
			}
		}
		return true
	})
	return found, nil
}

func joined(expression ast.Expr) string {
	switch e := expression.(type) {
	case *ast.BasicLit:
		if text, err := strconv.Unquote(e.Value); err == nil {
			return text
		}
	case *ast.BinaryExpr:
		if e.Op == token.ADD {
			return joined(e.X) + joined(e.Y)
		}
	case *ast.CallExpr:
		// Both give a name with its -n.
		if called := types.ExprString(e.Fun); called == "text.Ref" || called == "s.argument" {
			return known + " -n " + known
		}
	}
	return known
}

var formatVerb = regexp.MustCompile(`%[-+#.\d]*(?:\[(\d+)\])?[a-z]`)

func filled(format string, arguments []ast.Expr) string {
	next := 0
	return formatVerb.ReplaceAllStringFunc(format, func(verb string) string {
		if index, err := strconv.Atoi(formatVerb.FindStringSubmatch(verb)[1]); err == nil {
			next = index - 1
		}
		if next++; next > len(arguments) {
			return known
		}
		return joined(arguments[next-1])
	})
}

// allMessages reads the product's source. Commands in what only tests import are nobody's next step.
func allMessages(module fs.FS) (all []message, err error) {
	product := regexp.MustCompile(`^(api|client|internal)/.*\.(go|js)$`)
	err = fs.WalkDir(module, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != "." && (strings.HasPrefix(entry.Name(), ".") || strings.HasSuffix(path, "test") || path == "internal/manual"):
			return fs.SkipDir
		case !product.MatchString(path) || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		source, err := fs.ReadFile(module, path)
		if err != nil {
			return err
		}
		found, err := messagesIn(path, string(source))
		if all = append(all, found...); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	})
	return all, err
}
