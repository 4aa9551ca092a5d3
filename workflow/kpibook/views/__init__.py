"""What people look at: pictures, pages, the workbook and the draft note."""
