"""The page's charts, as Plotly's figures."""
