// Renders the static markup of dashboard/components/markup.py as plain React elements, and links between pages.
window.maskmap ??= {};

(() => {
  function Link(props) {
    function onClick(event) {
      if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
      event.preventDefault();
      dash_clientside.urlState.navigate(props.href);
      scrollTo(0, 0);
    }
    return React.createElement("a", { ...props, onClick });
  }

  function createElements(node) {
    if (Array.isArray(node)) return React.createElement(React.Fragment, null, ...node.map(createElements));
    if (!node?.type) return node;
    const { children, ...attributes } = node.props;
    return React.createElement(node.type === "Link" ? Link : node.type.toLowerCase(), attributes, createElements(children));
  }

  Object.assign(maskmap, { Link, Markup: ({ tree }) => createElements(tree) });
})();
