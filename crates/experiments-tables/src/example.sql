INSERT INTO experiment_parameters (name, type, default_value) VALUES
  ('button_color', 'string', 'blue'),
  ('free_shipping_from', 'double', '50'),
  ('one_click', 'boolean', 'false'),
  ('page_size', 'integer', '20'),
  ('ranking', 'json', '{"model": "classic"}');
INSERT INTO experiment_layers (name, domain, kind, description) VALUES
  ('traffic', NULL, 'experiment', 'Splits all users into domains'),
  ('checkout', 'overlapping', 'experiment', NULL),
  ('search', 'overlapping', 'experiment', NULL),
  ('everything', 'isolated', 'experiment', 'For changes that cut across the other layers'),
  ('launches', NULL, 'launch', NULL);
INSERT INTO experiment_domains (name, layer, bucket_start, bucket_end) VALUES
  ('overlapping', 'traffic', 0, 9000),
  ('isolated', 'traffic', 9000, 10000);
INSERT INTO experiments (name, layer, bucket_start, bucket_end, traffic) VALUES
  ('green_button', 'checkout', 0, 5000, 1),
  ('cheap_shipping', 'checkout', 5000, 10000, 0.5),
  ('neural_ranking', 'search', 0, 10000, 0.8),
  ('redesign', 'everything', 0, 10000, 1),
  ('longer_pages', 'launches', 0, 10000, 0.25);
INSERT INTO experiment_groups (experiment, name, position, weight) VALUES
  ('green_button', 'control', 0, 0.5),
  ('green_button', 'green', 1, 0.5),
  ('cheap_shipping', 'control', 0, 0.5),
  ('cheap_shipping', 'from_35', 1, 0.25),
  ('cheap_shipping', 'from_25', 2, 0.25),
  ('neural_ranking', 'control', 0, 0.5),
  ('neural_ranking', 'neural', 1, 0.5),
  ('redesign', 'control', 0, 0.5),
  ('redesign', 'new', 1, 0.5),
  ('longer_pages', 'launched', 0, 1);
INSERT INTO experiment_values (experiment, group_name, parameter, value) VALUES
  ('green_button', 'green', 'button_color', 'green'),
  ('cheap_shipping', 'from_35', 'free_shipping_from', '35'),
  ('cheap_shipping', 'from_25', 'free_shipping_from', '25'),
  ('neural_ranking', 'neural', 'ranking', '{"model": "neural", "depth": 3}'),
  ('redesign', 'new', 'button_color', 'black'),
  ('redesign', 'new', 'one_click', 'true'),
  ('redesign', 'new', 'page_size', '12'),
  ('longer_pages', 'launched', 'page_size', '30');
INSERT INTO experiment_targets (experiment, attribute, operator, value) VALUES
  ('cheap_shipping', 'country', 'in', '["CA", "US"]');
INSERT INTO experiment_whitelist (experiment, unit, group_name) VALUES
  ('green_button', 'tester', 'green');
